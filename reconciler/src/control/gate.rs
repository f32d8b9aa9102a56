//! The start-up gate's loop: reads the sets, runs the gate's decisions, and writes the statuses
//! that changed.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::LabelSelector, jiff::Timestamp};
use kube::{
    ResourceExt,
    api::DynamicObject,
    core::{Selector, SelectorExt},
};
use kynomesh_api::{
    Admission, AgentDeploySpec, AgentDeployStatus, AgentSet, AgentSetStatus, names::QUEUE_LABEL,
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{
    apply::{Owner, controller_of},
    cached_object::{CachedObject, spec_of, status_of},
    context::{Context, RECONCILE_TIMEOUT},
    outcome::Error,
    status_writer::StatusWrite,
};
use crate::{
    gate::{Candidate, GateDecision, GatePass, GateStatus, requests},
    render::{
        meta::{self, Kind},
        render_set,
    },
    status::Cause,
};

/// The field manager of the gate's part of the status.
const FIELD_MANAGER: &str = "kynomesh-gate";
const PERIOD: Duration = Duration::from_secs(1);

/// What the loop carries from one pass to the next.
#[derive(Default)]
struct LoopState {
    /// By UID, each set's resource version before our last write. While the cache still has one of
    /// these versions, the pass is skipped, since it could miss an admission.
    outdated: HashMap<Option<String>, Option<String>>,
    /// The UIDs of sets that have been ready.
    started: HashSet<Option<String>>,
    published: Option<Instant>,
}

impl Context {
    pub(super) fn gate_decision(&self, set: &DynamicObject) -> GateDecision {
        match self.config.has_gate() {
            true => GateStatus::take(&mut status_of(set)).gate_decision(&self.config),
            false => GateDecision::Open,
        }
    }

    pub(super) async fn run_gate(&self) {
        let mut loop_state = LoopState::default();
        loop {
            let pass = timeout(RECONCILE_TIMEOUT, self.run_pass(&mut loop_state)).await;
            let pass = pass.unwrap_or(Err(Error::TimedOut));
            if let Err(error) = &pass {
                self.metrics.errors.with_label_values(&["Gate"]).inc();
                warn!("the start-up gate: {error}; trying again");
            }
            sleep(PERIOD).await;
            if !self.is_gate_timed() && pass.is_ok() {
                self.cache.changes.notified().await;
            }
        }
    }

    /// Whether passes run on a timer. Otherwise one runs only when something has changed.
    fn is_gate_timed(&self) -> bool {
        self.config.has_gate() || self.config.metrics.enable_cluster_queue_resources
    }

    async fn run_pass(&self, loop_state: &mut LoopState) -> Result<(), Error> {
        let sets = self.cache.store(Kind::AgentSet);
        let sets = sets.state_filter(|set| set.metadata.deletion_timestamp.is_none());
        if sets
            .iter()
            .any(|set| loop_state.outdated.get(&set.uid()) == Some(&set.resource_version()))
        {
            return Ok(());
        }
        loop_state.outdated.clear();
        let mut deploys = HashMap::<_, Vec<_>>::new();
        for deploy in self.cache.store(Kind::AgentDeploy).state() {
            deploys
                .entry(controller_of(&deploy).map(|it| it.uid.clone()))
                .or_default()
                .push(deploy);
        }
        let deploys_of =
            |set: &CachedObject| deploys.get(&set.uid()).map_or(&[][..], Vec::as_slice);
        let before: Vec<_> = sets.iter().map(|set| self.candidate(set, deploys_of(set))).collect();

        let started = sets
            .iter()
            .zip(&before)
            .filter(|(_, it)| it.gate_status.admission.first_ready_at.is_some());
        let started: HashSet<_> = started.map(|(set, _)| set.uid()).collect();
        let has_freed_resources = !loop_state.started.is_subset(&started);
        let interval =
            Duration::from_secs(self.config.queue_visibility.update_interval_seconds.into());
        let updates_positions = !self.is_gate_timed()
            || loop_state.published.is_none_or(|then| then.elapsed() >= interval);
        let mut after = before.clone();
        GatePass {
            config: &self.config,
            now: Timestamp::now(),
            updates_positions,
            has_freed_resources,
        }
        .decide(&mut after);
        if updates_positions {
            loop_state.published = Some(Instant::now());
            self.update_queue_metrics(&sets, &after);
        }

        let changed = sets.iter().zip(before.iter().zip(&after));
        let mut changed: Vec<_> =
            changed.filter(|(_, (old, new))| old.gate_status != new.gate_status).collect();
        // Write first the sets that stop starting, then those that begin, and then the positions,
        // so that two sets are never starting at once.
        changed.sort_by_key(|(_, (old, new))| {
            (!old.gate_status.is_starting(), !new.gate_status.is_starting())
        });
        let mut outcome = Ok(());
        for (set, (old, new)) in changed {
            let owner = Owner::new(self, Kind::AgentSet, set);
            let GateStatus { admitted, admission } = &new.gate_status;
            // Applying an empty object in place of a filled one would make it null, which is refused.
            let status = AgentSetStatus {
                conditions: admitted.clone().map(|it| vec![it]),
                admission: Some(admission.clone()).filter(|it| *it != Admission::default()),
                ..AgentSetStatus::default()
            };
            let written = match owner.write_status(FIELD_MANAGER, json!(status)).await {
                // An error for one set does not block the others, unless that set is still marked
                // as starting.
                Err(error) if !old.gate_status.is_starting() => {
                    outcome = Err(error);
                    continue;
                }
                written => written?,
            };
            if written != StatusWrite::Same {
                loop_state.outdated.insert(set.uid(), set.resource_version());
            }
            if written == StatusWrite::Outdated {
                return Ok(());
            }
            if new.gate_status.is_starting() {
                info!(set = new.name, "admitted");
            } else if let Some(it) = admitted
                .as_ref()
                .filter(|_| admission.timeouts > old.gate_status.admission.timeouts)
            {
                owner.warn(Cause::new(&it.reason, &it.message)).await?;
            }
        }
        loop_state.started = started;
        outcome
    }

    fn candidate(&self, set: &DynamicObject, deploys: &[CachedObject]) -> Candidate {
        let mut status: AgentSetStatus = status_of(set);
        let (gate_status, namespace) = (GateStatus::take(&mut status), meta::namespace_of(set));
        let options = &self.config.integrations.pod_options;
        let matches = |selector: &LabelSelector, object: &DynamicObject| {
            Selector::try_from(selector.clone()).is_ok_and(|it| it.matches(object.labels()))
        };
        // A namespace that is not in the cache yet counts as covered, so that no set bypasses the
        // gate.
        let is_namespace_covered = (self.cache.namespace(&namespace))
            .is_none_or(|namespace| matches(&options.namespace_selector, &namespace));
        let mut conditions = status.conditions.iter().flatten();
        Candidate {
            name: format!("{namespace}/{}", set.name_any()),
            created: set.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            generation: set.metadata.generation,
            queue: set.labels().get(QUEUE_LABEL).filter(|it| !it.is_empty()).cloned(),
            is_covered: is_namespace_covered && matches(&options.pod_selector, set),
            is_invalid: conditions.any(|it| it.type_ == "Configured" && it.status != "True"),
            is_ready: gate_status.admission.first_ready_at.is_none()
                && status.agent_count.is_some_and(|count| deploys.len() >= count.max(1) as usize)
                && deploys.iter().all(|deploy| has_started(deploy)),
            gate_status,
        }
    }

    fn update_queue_metrics(&self, sets: &[CachedObject], candidates: &[Candidate]) {
        self.metrics.reset_queues();
        for (set, Candidate { queue, gate_status, .. }) in sets.iter().zip(candidates) {
            let Some(queue) = queue else { continue };
            let state = if gate_status.is_held() { "waiting" } else { "admitted" };
            self.metrics.queue_sets.with_label_values(&[queue, state]).inc();
            if self.config.metrics.enable_cluster_queue_resources
                && let Ok(spec) = spec_of(set)
            {
                let objects = render_set(&AgentSet::new(&set.name_any(), spec), &self.image);
                for (resource, amount) in requests(&objects) {
                    self.metrics
                        .queue_requests
                        .with_label_values(&[queue, state, &resource])
                        .add(amount);
                }
            }
        }
    }
}

/// Whether the agent has the ready replicas that it starts with. Those that the autoscaler adds
/// beyond `min` are not needed, and an agent that has gone to sleep needs none.
fn has_started(deploy: &DynamicObject) -> bool {
    let needed = |spec: AgentDeploySpec| match spec.agent.scale.unwrap_or_default() {
        scale if scale.may_sleep() => spec.replicas().min(1),
        scale if scale.is_enabled() => scale.min(),
        _ => spec.replicas(),
    };
    let ready = status_of::<AgentDeployStatus>(deploy).ready_replicas;
    spec_of(deploy).is_ok_and(|spec| ready >= Some(needed(spec)))
}
