//! What is wrong with a Deployment's pods, if anything.

use k8s_openapi::{
    api::{
        apps::v1::DeploymentStatus,
        core::v1::{ContainerStatus, PodStatus},
    },
    jiff::Timestamp,
};
use kynomesh_api::names;
use kynomesh_proto::sdk::RUN_DIRECTORY;

use super::Cause;

/// Reasons for which a container waits that are part of any start.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// These take turns, and would make the status flap.
const BAD_IMAGE: [&str; 2] = ["ErrImagePull", "ImagePullBackOff"];
/// As for the kubelet, a run that lasted this long was no part of a crash loop.
const STABLE_SECONDS: i64 = 600;

/// A pod that has not ended and is not being deleted.
#[derive(Clone, Debug, Default)]
pub(crate) struct PodFacts {
    pub(crate) name: String,
    pub(crate) hash: String,
    pub(crate) status: PodStatus,
}

impl PodFacts {
    pub(super) fn is_ready(&self) -> bool {
        self.status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True")
    }

    fn trouble(&self, patience_seconds: i64, now: Timestamp) -> Option<Cause> {
        let conditions = self.status.conditions.iter().flatten();
        if let Some(it) =
            conditions.clone().find(|it| it.reason.as_deref() == Some("Unschedulable"))
        {
            return Some(Cause::new("Unschedulable", it.message.as_deref().unwrap_or_default()));
        }
        let lists = [&self.status.init_container_statuses, &self.status.container_statuses];
        let mut unready = lists.into_iter().flatten().flatten().filter(|it| !it.ready);
        if let Some(cause) = unready.clone().find_map(container_trouble) {
            return Some(cause);
        }
        // The agent starts as the pod's initialization ends.
        let changes = conditions.filter(|it| ["Initialized", "Ready"].contains(&it.type_.as_str()));
        let since = changes.filter_map(|it| Some(it.last_transition_time.as_ref()?.0)).max()?;
        let has_run = |it: &ContainerStatus| it.started == Some(true) || it.restart_count > 0;
        let is_mute = unready.any(|it| it.name == names::AGENT_CONTAINER && has_run(it));
        (is_mute && now.as_second() - since.as_second() >= patience_seconds).then(|| {
            let message = format!(
                "the agent has not been ready for {patience_seconds} s; it has to listen on the SDK's \
                 sockets in {RUN_DIRECTORY}, or on a container port named {}. The broker's log says \
                 what it finds. If the agent only starts slowly, give it a startupProbe",
                names::A2A_PORT
            );
            Cause::new("AgentNotListening", message)
        })
    }
}

/// `patience_seconds` is how long an agent may be unready.
pub(crate) fn trouble(
    deployment: &DeploymentStatus,
    pods: &[PodFacts],
    patience_seconds: i64,
    now: Timestamp,
) -> Option<Cause> {
    let of_pod = pods.iter().filter(|pod| !pod.is_ready()).find_map(|pod| {
        let cause = pod.trouble(patience_seconds, now)?;
        Some(Cause::new(&cause.reason, format!("pod {}: {}", pod.name, cause.message)))
    });
    of_pod.or_else(|| {
        let stuck = [("ReplicaFailure", "True"), ("Progressing", "False")];
        let mut conditions = deployment.conditions.iter().flatten();
        let stuck = conditions.find(|it| stuck.contains(&(&it.type_, &it.status)))?;
        Some(Cause::new(stuck.reason.as_deref()?, stuck.message.as_deref()?))
    })
}

fn container_trouble(container: &ContainerStatus) -> Option<Cause> {
    let ContainerStatus { name, image, state, last_state, restart_count, .. } = container;
    let waiting = state.as_ref().and_then(|state| state.waiting.clone()).unwrap_or_default();
    let ended =
        [state, last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref());
    let was_brief = ended.and_then(|it| it.started_at.as_ref().zip(it.finished_at.as_ref()));
    let was_brief = was_brief
        .is_none_or(|(start, end)| end.0.as_second() - start.0.as_second() < STABLE_SECONDS);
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
            let said = ended.message.as_deref().or(ended.reason.as_deref()).unwrap_or_default();
            let said = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            let message = format!(
                "container {name} keeps stopping, last with code {}: {said}",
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
