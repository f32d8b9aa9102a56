//! What is wrong with a Deployment's pods, if anything.

use k8s_openapi::{
    api::{
        apps::v1::DeploymentStatus,
        core::v1::{ContainerStateTerminated, ContainerStatus, PodStatus},
    },
    jiff::Timestamp,
};
use kynomesh_api::{Container, ProcessExit, names};
use kynomesh_proto::sdk::RUN_DIRECTORY;

use super::Cause;
use crate::render::{LIVENESS, READINESS};

/// Waiting reasons that are a normal part of starting a container.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// The kubelet alternates between these. They are reported as one, so that the status does not
/// flap.
const BAD_IMAGE: [&str; 2] = ["ErrImagePull", "ImagePullBackOff"];
/// A run that lasted this long is not part of a crash loop. The kubelet uses the same time.
const STABLE_SECONDS: i64 = 600;

/// A pod that has not ended and is not being deleted.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObservedPod {
    pub(crate) name: String,
    pub(crate) uid: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) replica_set: Option<String>,
    pub(crate) annotations: serde_json::Value,
    pub(crate) status: PodStatus,
}

impl ObservedPod {
    pub(crate) fn is_ready(&self) -> bool {
        self.status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True")
    }

    /// The seconds for which it has been ready, if it is.
    pub(crate) fn ready_for(&self, now: Timestamp) -> Option<i64> {
        let mut conditions = self.status.conditions.iter().flatten();
        let ready = conditions.find(|it| it.type_ == "Ready" && it.status == "True")?;
        Some(now.as_second() - ready.last_transition_time.as_ref()?.0.as_second())
    }

    /// Whether it can fail with no change to its status. Only an agent that runs and is not ready
    /// does that, when its time to start is over.
    pub(crate) fn may_time_out(&self) -> bool {
        self.containers().any(|it| {
            let is_running = it.state.as_ref().is_some_and(|state| state.running.is_some());
            it.name == names::AGENT_CONTAINER && is_running && !it.ready
        })
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> + Clone {
        let lists = [&self.status.init_container_statuses, &self.status.container_statuses];
        lists.into_iter().flatten().flatten()
    }

    /// The last exit of each container, except for init containers that have done their work.
    pub(super) fn exits(&self) -> impl Iterator<Item = ProcessExit> {
        self.containers().filter_map(|container| {
            let should_never_exit =
                [names::AGENT_CONTAINER, names::BROKER_CONTAINER].contains(&&*container.name);
            let run = last_run(container).filter(|run| should_never_exit || run.exit_code != 0)?;
            Some(ProcessExit {
                replica: self.name.clone(),
                container: container.name.clone(),
                code: run.exit_code,
                restarts: container.restart_count.unsigned_abs(),
                at: run.finished_at.clone()?,
                has_recovered: container.ready,
            })
        })
    }

    fn find_failure(&self, ready_timeout_seconds: i64, now: Timestamp) -> Option<Cause> {
        let conditions = self.status.conditions.iter().flatten();
        if let Some(it) =
            conditions.clone().find(|it| it.reason.as_deref() == Some("Unschedulable"))
        {
            return Some(Cause::new("Unschedulable", it.message.as_deref().unwrap_or_default()));
        }
        let mut unready = self.containers().filter(|it| !it.ready);
        // The agent starts when the pod's initialization ends, so count from then.
        let changes = conditions.filter(|it| ["Initialized", "Ready"].contains(&it.type_.as_str()));
        let since = changes.filter_map(|it| Some(it.last_transition_time.as_ref()?.0)).max();
        let is_long = |start: Timestamp, end: Timestamp| {
            since.is_some_and(|since| {
                end.as_second() - since.max(start).as_second() >= ready_timeout_seconds
            })
        };
        // The liveness probe restarts an agent that does not listen. Check its last run too, so
        // that the restart does not hide the cause.
        let is_not_listening = |agent: &ContainerStatus| {
            let running =
                agent.state.as_ref().and_then(|it| it.running.as_ref()?.started_at.as_ref());
            running.is_some_and(|start| is_long(start.0, now))
                || last_run(agent)
                    .and_then(run_times)
                    .is_some_and(|(start, end)| is_long(start, end))
        };
        // The agent's probes go through the broker, so report any other container's failure first.
        let is_agent = |container: &&ContainerStatus| container.name == names::AGENT_CONTAINER;
        unready.clone().filter(|it| !is_agent(it)).find_map(container_failure).or_else(|| {
            let agent = unready.find(is_agent)?;
            if is_not_listening(agent) {
                Some(not_listening(ready_timeout_seconds))
            } else {
                container_failure(agent)
            }
        })
    }
}

/// How long an agent may be unready: its start-up time, plus the time that its readiness probe
/// needs to pass.
pub(crate) fn ready_timeout_seconds(agent: &Container) -> i64 {
    let readiness = agent.readiness_probe.unwrap_or_default();
    let delays =
        [agent.liveness_probe.unwrap_or_default(), readiness].map(|it| it.initial_delay_seconds);
    let start =
        delays.into_iter().flatten().fold(LIVENESS.delay.max(agent.startup_seconds()), i32::max);
    let passes = [
        readiness.period_seconds.unwrap_or(READINESS.period),
        readiness.success_threshold.unwrap_or(1),
    ];
    i64::from(start) + passes.map(i64::from).iter().product::<i64>()
}

fn not_listening(seconds: i64) -> Cause {
    let message = format!(
        "the agent has not been ready for {seconds} s; it has to listen on the SDK's sockets in \
         {RUN_DIRECTORY}, or on a container port named {}. The broker's log says what it finds. \
         If the agent only starts slowly, give it a startupProbe",
        names::A2A_PORT
    );
    Cause::new("AgentNotListening", message)
}

fn last_run(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    [&container.state, &container.last_state]
        .into_iter()
        .flatten()
        .find_map(|it| it.terminated.as_ref())
}

fn run_times(run: &ContainerStateTerminated) -> Option<(Timestamp, Timestamp)> {
    Some((run.started_at.as_ref()?.0, run.finished_at.as_ref()?.0))
}

/// The first failure among a Deployment's pods, or else the Deployment's own.
/// `ready_timeout_seconds` is how long an agent may be unready.
pub(crate) fn find_failure(
    deployment: &DeploymentStatus,
    pods: &[ObservedPod],
    ready_timeout_seconds: i64,
    now: Timestamp,
) -> Option<Cause> {
    let of_pod = pods.iter().filter(|pod| !pod.is_ready()).find_map(|pod| {
        let cause = pod.find_failure(ready_timeout_seconds, now)?;
        Some(Cause::new(&cause.reason, format!("pod {}: {}", pod.name, cause.message)))
    });
    of_pod.or_else(|| {
        let stuck = [("ReplicaFailure", "True"), ("Progressing", "False")];
        let mut conditions = deployment.conditions.iter().flatten();
        let stuck = conditions.find(|it| stuck.contains(&(&it.type_, &it.status)))?;
        Some(Cause::new(stuck.reason.as_deref()?, stuck.message.as_deref()?))
    })
}

fn container_failure(container: &ContainerStatus) -> Option<Cause> {
    let ContainerStatus { name, image, state, restart_count, .. } = container;
    let waiting = state.as_ref().and_then(|state| state.waiting.clone()).unwrap_or_default();
    let ended = last_run(container);
    let was_brief = ended
        .and_then(run_times)
        .is_none_or(|(start, end)| end.as_second() - start.as_second() < STABLE_SECONDS);
    match (waiting.reason.as_deref().filter(|reason| !STARTING.contains(reason)), ended) {
        (Some(reason), _) if BAD_IMAGE.contains(&reason) => {
            let message = format!(
                "container {name} cannot pull {image}; check its name and imagePullSecrets"
            );
            Some(Cause::new("ImagePullBackOff", message))
        }
        (reason, Some(ended))
            if reason == Some("CrashLoopBackOff") || *restart_count >= 2 && was_brief =>
        {
            let output = ended.message.as_deref().or(ended.reason.as_deref()).unwrap_or_default();
            let last_line =
                output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            let message = format!(
                "container {name} keeps stopping, last with code {}: {last_line}",
                ended.exit_code
            );
            Some(Cause::new("CrashLoopBackOff", message))
        }
        (Some(reason), _) => Some(Cause::new(
            reason,
            format!("container {name}: {}", waiting.message.as_deref().unwrap_or(reason)),
        )),
        (None, _) => None,
    }
}
