//! Runs the start-up gate: reads the sets, lets it decide, and writes what has changed.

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
    Context, Error, RECONCILE_TIME,
    apply::{Owner, controller_of},
    cache::{Seen, spec_of, status_of},
    report::Written,
};
use crate::{
    gate::{Candidate, Passage, Round, Standing, requests},
    render::meta::{self, Kind},
    render_set,
    status::Cause,
};

/// The field manager of its part of the status.
const MANAGER: &str = "kynomesh-gate";
const PERIOD: Duration = Duration::from_secs(1);

/// What one round leaves for the next.
#[derive(Default)]
struct Memory {
    /// By UID, the version of each set before it was written. While the cache has one of these, a
    /// decision could overlook an admission.
    outdated: HashMap<Option<String>, Option<String>>,
    /// The UIDs of sets that have been ready.
    started: HashSet<Option<String>>,
    published: Option<Instant>,
}

impl Context {
    pub(super) fn passage(&self, set: &DynamicObject) -> Passage {
        match self.config.has_gate() {
            true => Standing::take(&mut status_of(set)).passage(&self.config),
            false => Passage::Open,
        }
    }

    pub(super) async fn keep_gate(&self) {
        let mut memory = Memory::default();
        loop {
            let round = timeout(RECONCILE_TIME, self.round(&mut memory)).await;
            let round = round.unwrap_or(Err(Error::Late));
            if let Err(error) = &round {
                self.metrics.errors.with_label_values(&["Gate"]).inc();
                warn!("the start-up gate: {error}; trying again");
            }
            sleep(PERIOD).await;
            if !self.is_gate_timed() && round.is_ok() {
                self.cache.changes.notified().await;
            }
        }
    }

    /// If not, a round runs only when something has changed.
    fn is_gate_timed(&self) -> bool {
        self.config.has_gate() || self.config.metrics.enable_cluster_queue_resources
    }

    async fn round(&self, memory: &mut Memory) -> Result<(), Error> {
        let sets = self.cache.store(Kind::AgentSet);
        let sets = sets.state_filter(|set| set.metadata.deletion_timestamp.is_none());
        if sets.iter().any(|set| memory.outdated.get(&set.uid()) == Some(&set.resource_version())) {
            return Ok(());
        }
        memory.outdated.clear();
        let mut deploys = HashMap::<_, Vec<_>>::new();
        for deploy in self.cache.store(Kind::AgentDeploy).state() {
            deploys
                .entry(controller_of(&deploy).map(|it| it.uid.clone()))
                .or_default()
                .push(deploy);
        }
        let deploys_of = |set: &Seen| deploys.get(&set.uid()).map_or(&[][..], Vec::as_slice);
        let before: Vec<_> = sets.iter().map(|set| self.candidate(set, deploys_of(set))).collect();

        let started = sets
            .iter()
            .zip(&before)
            .filter(|(_, it)| it.standing.admission.first_ready_at.is_some());
        let started: HashSet<_> = started.map(|(set, _)| set.uid()).collect();
        let has_more_room = !memory.started.is_subset(&started);
        let interval =
            Duration::from_secs(self.config.queue_visibility.update_interval_seconds.into());
        let publishes =
            !self.is_gate_timed() || memory.published.is_none_or(|then| then.elapsed() >= interval);
        let mut after = before.clone();
        Round { config: &self.config, now: Timestamp::now(), publishes, has_more_room }
            .decide(&mut after);
        if publishes {
            memory.published = Some(Instant::now());
            self.measure_queues(&sets, &after);
        }

        let changed = sets.iter().zip(before.iter().zip(&after));
        let mut changed: Vec<_> =
            changed.filter(|(_, (old, new))| old.standing != new.standing).collect();
        // A turn ends before the next begins, and neither waits for the positions.
        changed.sort_by_key(|(_, (old, new))| {
            (!old.standing.is_starting(), !new.standing.is_starting())
        });
        let mut outcome = Ok(());
        for (set, (old, new)) in changed {
            let owner = Owner::new(self, Kind::AgentSet, set);
            let Standing { admitted, admission } = &new.standing;
            // Applying an empty object in place of a filled one would make it null, which is refused.
            let status = AgentSetStatus {
                conditions: admitted.clone().map(|it| vec![it]),
                admission: Some(admission.clone()).filter(|it| *it != Admission::default()),
                ..AgentSetStatus::default()
            };
            let written = match owner.write_status(MANAGER, json!(status)).await {
                // One set's trouble holds up no other, unless it has yet to give up its turn.
                Err(error) if !old.standing.is_starting() => {
                    outcome = Err(error);
                    continue;
                }
                written => written?,
            };
            if written != Written::Same {
                memory.outdated.insert(set.uid(), set.resource_version());
            }
            if written == Written::Outdated {
                return Ok(());
            }
            if new.standing.is_starting() {
                info!(set = new.name, "admitted");
            } else if let Some(it) =
                admitted.as_ref().filter(|_| admission.timeouts > old.standing.admission.timeouts)
            {
                owner.warn(Cause::new(&it.reason, &it.message)).await?;
            }
        }
        memory.started = started;
        outcome
    }

    fn candidate(&self, set: &DynamicObject, deploys: &[Seen]) -> Candidate {
        let mut status: AgentSetStatus = status_of(set);
        let (standing, namespace) = (Standing::take(&mut status), meta::namespace_of(set));
        let options = &self.config.integrations.pod_options;
        let matches = |selector: &LabelSelector, object: &DynamicObject| {
            Selector::try_from(selector.clone()).is_ok_and(|it| it.matches(object.labels()))
        };
        // A namespace that has yet to be seen counts as covered, so that no set slips through.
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
            is_ready: standing.admission.first_ready_at.is_none()
                && status.agent_count.is_some_and(|count| deploys.len() >= count.max(1) as usize)
                && deploys.iter().all(|deploy| has_started(deploy)),
            standing,
        }
    }

    fn measure_queues(&self, sets: &[Seen], candidates: &[Candidate]) {
        self.metrics.forget_queues();
        for (set, Candidate { queue, standing, .. }) in sets.iter().zip(candidates) {
            let Some(queue) = queue else { continue };
            let state = if standing.is_held() { "waiting" } else { "admitted" };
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

/// What the autoscaler adds beyond `min` is no part of starting.
fn has_started(deploy: &DynamicObject) -> bool {
    let needed = |spec: AgentDeploySpec| match spec.agent.scale.unwrap_or_default() {
        scale if scale.is_enabled() => scale.min(),
        _ => spec.replicas(),
    };
    let ready = status_of::<AgentDeployStatus>(deploy).ready_replicas;
    spec_of(deploy).is_ok_and(|spec| ready >= Some(needed(spec)))
}
