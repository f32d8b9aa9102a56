//! How a set's daemon stands, for the set's status and for its agents' rollouts.

use k8s_openapi::jiff::Timestamp;
use kynomesh_api::{AgentSet, names};

use super::{
    apply::{Owner, controller_of},
    cached_object::set_of,
};
use crate::{
    render::{
        self,
        meta::{Kind, Scope},
    },
    status::{Cause, ConditionState},
};

impl Owner<'_> {
    /// Why the daemon that the set asks for is not running, or `None` if it is.
    pub(super) fn daemon_problem(&self, set: &AgentSet, now: Timestamp) -> Option<ConditionState> {
        if !set.daemon_has_token() {
            let message = "the daemon cannot scale agents with no service account token; remove \
                           spec.templates.daemon.automountServiceAccountToken";
            return Some(ConditionState::Failed(Cause::new("DaemonHasNoToken", message)));
        }
        self.workload_problem(&render::daemon(set, &self.context.image, 1).pop()?, now)
    }

    /// For an agent: whether its set's daemon is yet to be ready, and can be expected to be.
    pub(super) fn is_daemon_starting(&self) -> bool {
        let cached = |kind, name: &str| self.context.cache.get(kind, &self.namespace, name);
        let set = controller_of(self.object).and_then(|set| cached(Kind::AgentSet, &set.name));
        set.and_then(|set| set_of(&set).ok()).is_some_and(|set| {
            let problem = self.daemon_problem(&set, Timestamp::now());
            matches!(problem, Some(ConditionState::Pending(_)))
                && cached(Kind::Deployment, &Scope::of_set(&set).name(names::DAEMON)).is_some()
                && set.validate_for_cluster().faults.is_empty()
        })
    }
}
