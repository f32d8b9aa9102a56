//! Rules for an agent's scaling, cap and addresses.

use std::ops::RangeInclusive;

use kynomesh_proto::admission::{MAX_QUEUE_LENGTH, MAX_WAIT_SECONDS};

use super::{Findings, items, text};
use crate::{Agent, Conversations, HoldIdle, PerCaller, RateLimit, Scale};

impl Findings {
    pub(super) fn check_agent(&mut self, path: &str, agent: &Agent) {
        let at = |field: &str| format!("{path}.{field}");
        let container = &agent.container;
        let has_image = container.image.as_ref().is_some_and(|image| !image.trim().is_empty());
        if !has_image && container.command.iter().flatten().next().is_none() {
            self.fault(&at("container"), "has nothing to run; give it an image or a command");
        }
        self.check_agent_pod(path, agent);

        let scale = agent.scale.unwrap_or_default();
        self.check_scale(&at("scale"), &scale);
        self.check_update_strategy(&at("updateStrategy"), &agent.strategy());

        let limit = agent.rate_limit.unwrap_or_default();
        self.check_queue(&at("rateLimit.queue"), limit);
        if limit.per_caller == Some(PerCaller::default()) {
            self.warn(
                &at("rateLimit.perCaller"),
                "has no effect; give it maxInFlight or callsPerMinute",
            );
        }
        if limit.cap().is_some_and(|cap| limit.admission_rules().per_caller > cap.get()) {
            self.warn(
                &at("rateLimit.perCaller.maxInFlight"),
                "is above the cap, and so never reached",
            );
        }

        let (hold, most) = (agent.hold_seconds(true), Conversations::MAX_HOLD_SECONDS);
        if hold > most {
            self.fault(
                &at("conversations.holdSeconds"),
                format!("is {hold}; write {most} (a day) or less"),
            );
        }

        if hold == 0 && agent.hold_idle() == HoldIdle::Always {
            self.warn(&at("conversations.holdIdle"), "has no effect while holdSeconds is 0");
        }

        self.check(&at("publicBaseURL"), agent.public_url().as_ref(), text::base_url);
        if let Some(a2a) = &agent.a2a {
            self.check(&at("a2a.cardPath"), a2a.card_path.as_ref(), text::path);
            self.check(&at("a2a.healthPath"), a2a.health_path.as_ref(), text::path);
            for (path, value) in items(&at("a2a.paths"), &a2a.paths) {
                self.check(&path, Some(value), text::path);
            }
        }
    }

    fn check_scale(&mut self, path: &str, scale: &Scale) {
        if scale.min == Some(0) && !scale.is_enabled() {
            self.warn(&format!("{path}.min"), "has no effect while autoscaling is disabled");
        }
        if scale.idle_seconds.is_some() && scale.min != Some(0) {
            self.warn(&format!("{path}.idleSeconds"), "has no effect unless min is 0");
        }
        for (field, value) in [
            ("max", scale.max),
            ("replicasPerScaleUp", scale.replicas_per_scale_up),
            ("replicasPerScaleDown", scale.replicas_per_scale_down),
            ("replicaCapacity", scale.replica_capacity),
            ("idleSeconds", scale.idle_seconds),
        ] {
            if value == Some(0) {
                self.fault(&format!("{path}.{field}"), "is 0; write 1 or more, or leave it out");
            }
        }
        if let Some(max) = scale.max.filter(|max| (1..scale.min()).contains(max)) {
            self.fault(
                &format!("{path}.min"),
                format!("is above max, which is {max}; lower it, or raise max"),
            );
        }
        self.check_range(
            path,
            "targetSaturationPercentage",
            scale.target_saturation_percentage,
            1..=100,
        );
    }

    fn check_queue(&mut self, path: &str, limit: RateLimit) {
        let Some(queue) = limit.queue else { return };
        self.check_range(path, "maxWaitSeconds", queue.max_wait_seconds, 1..=MAX_WAIT_SECONDS);
        self.check_range(path, "maxLength", queue.max_length, 1..=MAX_QUEUE_LENGTH);
        if limit.cap().is_none() && limit.admission_rules().per_caller == 0 {
            self.warn(path, "has no effect, since no call waits without a limit; set maxInFlight");
        }
    }

    pub(super) fn check_range(
        &mut self,
        path: &str,
        field: &str,
        value: Option<u32>,
        range: RangeInclusive<u32>,
    ) {
        if let Some(value) = value.filter(|it| !range.contains(it)) {
            let (least, most) = range.into_inner();
            self.fault(&format!("{path}.{field}"), format!("is {value}; write {least} to {most}"));
        }
    }
}
