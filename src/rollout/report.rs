//! How an agent's rollout stands, as text, as JSON and as an exit code.

use std::process::ExitCode;

use anyhow::Result;
use kynomesh_api::{AgentDeploy, Candidate, RolloutStatus, VersionFigures};
use kynomesh_reconciler::NO_DAEMON;
use serde::Serialize;

use super::agent::RunningAgent;
use crate::status::{
    table::table,
    text::{duration, printable},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum State {
    /// Only the version that the spec asks for is left.
    Complete,
    /// That version is halted or rolled back.
    Stopped,
    InProgress,
}

impl State {
    pub(crate) fn exit_code(self) -> ExitCode {
        match self {
            Self::Complete => ExitCode::SUCCESS,
            Self::Stopped => ExitCode::from(3),
            Self::InProgress => ExitCode::from(4),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Report {
    agent: String,
    set: Option<String>,
    pub(crate) state: State,
    message: String,
    candidate: Option<Candidate>,
    /// The candidate's trial, or with no candidate the latest one.
    rollout: Option<RolloutStatus>,
}

impl Report {
    pub(crate) async fn read(agent: &impl RunningAgent) -> Result<Self> {
        let deploy = agent.read().await?;
        let report = Self::of(deploy.clone());
        if report.state == State::InProgress || !agent.has_unseen_edit(&deploy).await {
            return Ok(report);
        }
        let message = "the latest edit has yet to be applied".to_owned();
        Ok(Self { state: State::InProgress, message, rollout: None, ..report })
    }

    fn of(deploy: AgentDeploy) -> Self {
        let status = deploy.status.unwrap_or_default();
        let is_replacing = status.updated_replicas.zip(status.replicas).is_some_and(|(a, b)| a < b);
        let has_no_daemon = status.conditions.iter().flatten().any(|it| it.reason == NO_DAEMON);
        let candidate = status.candidate;
        let rollout = status.rollout.filter(|rollout| {
            candidate.as_ref().map_or(!is_replacing, |it| it.revision == rollout.revision)
        });
        let (state, message) = match (&candidate, &rollout) {
            (Some(_), Some(it)) if it.phase.is_stopped() => (State::Stopped, it.describe()),
            (Some(_), Some(it)) if !has_no_daemon => (State::InProgress, it.describe()),
            (Some(it), _) => {
                (State::InProgress, format!("version {} waits for the daemon", it.version))
            }
            (None, _) if is_replacing => {
                (State::InProgress, "its replicas are being replaced, with no trial".to_owned())
            }
            (None, Some(it)) => (
                State::Complete,
                format!("no rollout is in progress. In the last trial, {}", it.describe()),
            ),
            (None, None) => (State::Complete, "no rollout is in progress".to_owned()),
        };
        let (agent, set) = (deploy.spec.agent.name, deploy.spec.agent_set_name);
        Self { agent, set, state, message, candidate, rollout }
    }

    pub(crate) fn text(&self, place: &str) -> String {
        let head = [&format!("{} {place}", self.agent), &self.message].map(|it| printable(it));
        let versions = self.rollout.as_ref().map(|it| format!("\n\n{}", side_by_side(it)));
        head.join("\n") + &versions.unwrap_or_default()
    }
}

fn side_by_side(rollout: &RolloutStatus) -> String {
    let column = |figures: &VersionFigures, percent: u32| {
        let VersionFigures { calls, failed_calls, .. } = *figures;
        let failed_percent = f64::from(failed_calls) * 100.0 / f64::from(calls.max(1));
        let [median, p95] = [figures.median_seconds, figures.p95_seconds]
            .map(|seconds| seconds.map_or("-".to_owned(), duration));
        [
            figures.version.clone(),
            figures.replicas.to_string(),
            format!("{percent}%"),
            calls.to_string(),
            format!("{failed_calls} ({failed_percent:.0}%)"),
            median,
            p95,
        ]
    };
    let labels = ["Version", "Ready replicas", "Share", "Calls", "Failed", "P50", "P95"];
    let old = column(&rollout.old, 100_u32.saturating_sub(rollout.percent));
    let new = column(&rollout.new, rollout.percent);
    let rows = labels.into_iter().zip(old).zip(new);
    table(["", "OLD", "NEW"], rows.map(|((label, old), new)| [label.to_owned(), old, new]))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{State::*, *};

    fn report(status: &Value) -> Report {
        let deploy =
            json!({"metadata": {}, "spec": {"name": "a", "container": {}}, "status": status});
        Report::of(serde_json::from_value(deploy).unwrap())
    }

    fn candidate() -> Value {
        json!({"revision": "r2", "version": "2", "rollsBack": true})
    }

    #[test]
    fn only_the_trial_of_the_present_candidate_decides_the_state() {
        for (candidate, judged, phase, expected) in [
            (candidate(), "r2", "Observing", InProgress),
            (candidate(), "r2", "Passed", InProgress),
            (candidate(), "r2", "Halted", Stopped),
            (candidate(), "r2", "RolledBack", Stopped),
            (candidate(), "r1", "RolledBack", InProgress),
            (Value::Null, "r2", "RolledBack", Complete),
            (Value::Null, "r2", "Passed", Complete),
        ] {
            let status =
                json!({"candidate": candidate, "rollout": {"revision": judged, "phase": phase}});
            assert_eq!(report(&status).state, expected, "{status}");
        }
        assert_eq!(report(&json!({"replicas": 3, "updatedReplicas": 1})).state, InProgress);
        assert_eq!(report(&Value::Null).state, Complete);
    }

    #[test]
    fn the_versions_stand_side_by_side_and_text_stays_text() {
        let rollout = json!({
            "revision": "r2", "phase": "Observing", "reason": "\x1b[2J", "step": 1, "steps": 2, "percent": 5,
            "old": {"version": "1", "replicas": 2, "calls": 190, "medianSeconds": 0.3, "p95Seconds": 1.5},
            "new": {"version": "2", "replicas": 1, "calls": 10, "failedCalls": 10},
        });
        let expected = "a here
version 2 gets 5% of new conversations in step 1 of 2: \u{fffd}[2J

                OLD     NEW
Version         1       2
Ready replicas  2       1
Share           95%     5%
Calls           190     10
Failed          0 (0%)  10 (100%)
P50             300ms   -
P95             1.5s    -";
        let status = json!({"candidate": candidate(), "rollout": rollout});
        assert_eq!(report(&status).text("here"), expected);
    }
}
