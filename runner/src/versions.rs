//! The versions of one agent: the one that its files ask for, and the last that was rolled out in full.

use kynomesh_api::{AgentDeploy, Candidate, Change};
use tokio::time::Instant;

use crate::replica::ReplicaSpec;

pub(crate) struct Versions {
    pub(crate) wanted: ReplicaSpec,
    proven: Option<ReplicaSpec>,
    pub(crate) standing: Standing,
    /// What a rollback has last started. It differs from `proven` if the edit has changed more than
    /// a rollback restores.
    restored: Option<ReplicaSpec>,
    /// Whether a watched file has changed since `proven` started, so that it cannot be started again.
    has_new_code: bool,
    revision: u32,
    /// When the spec or the code was last edited.
    pub(crate) revised_at: Instant,
    last_number: u32,
}

/// How the wanted version has fared.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    Undecided,
    /// It has been let through, and has a ready replica.
    Serving,
    Halted,
    RolledBack,
}

impl Versions {
    /// `deploy` stands in until the first [`Self::set_spec`].
    pub(crate) fn new(deploy: AgentDeploy) -> Self {
        let wanted = ReplicaSpec { deploy, version: 0 };
        Self {
            wanted,
            proven: None,
            standing: Standing::default(),
            restored: None,
            has_new_code: false,
            revision: 0,
            revised_at: Instant::now(),
            last_number: 0,
        }
    }

    /// An edit that goes back to the proven spec gets that one's version, and so keeps its replicas.
    pub(crate) fn set_spec(&mut self, deploy: AgentDeploy) {
        let [before, after] =
            [&self.wanted.deploy, &deploy].map(|it| it.spec.agent.revision_hash());
        let is_other = !self.wanted.starts_like(&deploy);
        // Containers that were stopped stay so, whatever changes around them.
        let stays_stopped = matches!(self.standing, Standing::Halted | Standing::RolledBack)
            && self.change().is_some_and(|it| it.is_restorable);
        let proven =
            self.proven.as_ref().filter(|it| it.starts_like(&deploy) && !self.has_new_code);
        let proven_version = proven.map(|it| it.version);
        if is_other && proven_version.is_none() {
            self.keep_if_serving();
        }
        if before != after || is_other && !stays_stopped {
            self.begin_revision();
        }
        if is_other {
            self.wanted.version = proven_version.unwrap_or_else(|| self.next_number());
        }
        (self.wanted.deploy, self.revised_at) = (deploy, Instant::now());
    }

    pub(crate) fn note_new_code(&mut self) {
        self.keep_if_serving();
        self.begin_revision();
        self.has_new_code = true;
        (self.wanted.version, self.revised_at) = (self.next_number(), Instant::now());
    }

    fn begin_revision(&mut self) {
        (self.revision, self.standing) = (self.revision + 1, Standing::Undecided);
    }

    /// A version that was let through is a better one to go back to than what it was replacing.
    fn keep_if_serving(&mut self) {
        if self.standing == Standing::Serving {
            self.note_rolled_out(&self.wanted.clone());
        }
    }

    /// Call it while all replicas have this version, and one is ready.
    pub(crate) fn note_rolled_out(&mut self, spec: &ReplicaSpec) {
        self.has_new_code &= spec.version != self.wanted.version;
        self.proven = Some(spec.clone());
    }

    pub(crate) fn candidate(&self) -> Option<Candidate> {
        let ReplicaSpec { deploy, version } = &self.wanted;
        let change =
            self.change().filter(|_| !self.is_proven(*version) && !self.is_in_first_part())?;
        let strategy = deploy.spec.agent.strategy();
        Candidate::of(self.revision.to_string(), version.to_string(), &strategy, change)
    }

    /// Whether the edit's urgent part is rolled out before its trial, as a rollback would.
    pub(crate) fn is_in_first_part(&self) -> bool {
        let strategy = self.wanted.deploy.spec.agent.strategy();
        self.change().is_some_and(|it| it.comes_in_two_parts(&strategy))
            && self.standing == Standing::Undecided
            && !self.has_new_code
    }

    /// What the old version's replicas are started from during a trial, if that can be done.
    pub(crate) fn old_spec(&self) -> Option<ReplicaSpec> {
        let is_urgent = self.change()?.is_urgent;
        self.proven.clone().filter(|_| !self.has_new_code && !is_urgent)
    }

    /// Whether more replicas of this version would run other code than its present ones.
    pub(crate) fn has_lost_code_of(&self, version: u32) -> bool {
        self.has_new_code && self.is_proven(version)
    }

    /// The wanted spec, with the proven one's container. If that one's code is lost, its replicas are
    /// given up only for an urgent change.
    pub(crate) fn roll_back(&mut self) -> ReplicaSpec {
        let Some(proven) = &self.proven else { return self.wanted.clone() };
        if self.has_new_code && self.change().is_some_and(|it| !it.is_urgent) {
            return proven.clone();
        }
        let mut deploy = self.wanted.deploy.clone();
        deploy.spec.agent = deploy.spec.agent.rolled_back_to(&proven.deploy.spec.agent);
        let same = [proven].into_iter().chain(&self.restored).find(|it| it.starts_like(&deploy));
        let version = same.map(|it| it.version).unwrap_or_else(|| self.next_number());
        self.restored.insert(ReplicaSpec { deploy, version }).clone()
    }

    fn change(&self) -> Option<Change> {
        let [old, new] = [self.proven.as_ref()?, &self.wanted].map(|it| &it.deploy.spec);
        Some(Change {
            is_restorable: self.has_new_code || old.agent.restorable() != new.agent.restorable(),
            is_urgent: old.access_rules() != new.access_rules(),
            is_rolled_back: self.standing == Standing::RolledBack,
        })
    }

    pub(crate) fn is_proven(&self, version: u32) -> bool {
        self.proven.as_ref().is_some_and(|it| it.version == version)
    }

    fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(program: &str, security: Value) -> AgentDeploy {
        let spec = json!({"name": "a", "container": {"command": [program]}, "security": security});
        AgentDeploy::new("a", serde_json::from_value(spec).unwrap())
    }

    fn running_good() -> Versions {
        let mut versions = Versions::new(spec("", Value::Null));
        versions.set_spec(spec("good", Value::Null));
        assert_eq!(versions.candidate(), None);
        versions.note_rolled_out(&versions.wanted.clone());
        versions
    }

    #[test]
    fn going_back_keeps_the_old_replicas_and_the_same_edit_is_then_tried_anew() {
        let mut versions = running_good();
        versions.set_spec(spec("bad", Value::Null));
        let first = versions.candidate().unwrap();
        assert_eq!(versions.roll_back().version, 1);
        versions.set_spec(spec("good", Value::Null));
        assert_eq!((versions.wanted.version, versions.candidate()), (1, None));
        versions.set_spec(spec("bad", Value::Null));
        assert_ne!(versions.candidate().unwrap().revision, first.revision);
    }

    #[test]
    fn new_security_has_no_trial_by_itself_and_is_kept_by_a_rollback() {
        let locked = json!({"callers": {"apiKeys": {"secretName": "keys"}}});
        let mut versions = running_good();
        versions.set_spec(spec("good", locked.clone()));
        assert_eq!(versions.candidate(), None);
        versions.set_spec(spec("bad", locked.clone()));
        assert!(versions.candidate().unwrap().rolls_back && versions.old_spec().is_none());
        let restored = versions.roll_back();
        assert!(restored.starts_like(&spec("good", locked)));
        assert_eq!([restored.version, versions.roll_back().version], [4, 4]);
    }

    fn with_hold(mut deploy: AgentDeploy, seconds: u32) -> AgentDeploy {
        deploy.spec.agent.conversations =
            serde_json::from_value(json!({"holdSeconds": seconds})).unwrap();
        deploy
    }

    #[test]
    fn replicas_whose_code_is_lost_outlast_a_later_edit() {
        let mut versions = running_good();
        versions.note_new_code();
        let revision = versions.candidate().unwrap().revision;
        versions.standing = Standing::RolledBack;
        versions.set_spec(with_hold(spec("good", Value::Null), 7));
        assert_eq!(
            (versions.candidate().unwrap().revision, versions.roll_back().version),
            (revision, 1)
        );
    }

    #[test]
    fn an_edit_outside_the_container_has_a_trial_of_its_own() {
        let mut versions = running_good();
        let revisions = [7, 8].map(|seconds| {
            versions.set_spec(with_hold(spec("good", Value::Null), seconds));
            versions.standing = Standing::Halted;
            versions.candidate().unwrap().revision
        });
        assert_ne!(revisions[0], revisions[1]);
    }

    #[test]
    fn a_rollback_goes_to_a_version_that_has_passed_although_it_had_yet_to_replace_all() {
        let mut versions = running_good();
        versions.set_spec(spec("mended", Value::Null));
        versions.standing = Standing::Serving;
        versions.set_spec(spec("bad", Value::Null));
        assert!(versions.roll_back().starts_like(&spec("mended", Value::Null)));
    }

    #[test]
    fn new_security_comes_before_the_steps_of_a_canary() {
        let mut versions = running_good();
        let mut deploy = spec("newer", json!({"callers": {"apiKeys": {"secretName": "keys"}}}));
        let strategy = json!({"canary": {"steps": [{"percent": 5}]}});
        deploy.spec.agent.update_strategy = serde_json::from_value(strategy).unwrap();
        versions.set_spec(deploy);
        assert!(versions.is_in_first_part() && versions.candidate().is_none());
        let first_part = versions.roll_back();
        versions.note_rolled_out(&first_part);
        assert!(!versions.is_in_first_part() && versions.candidate().is_some());
    }
}
