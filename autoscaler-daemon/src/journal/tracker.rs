//! Joins the journal's answers, the brokers' reports and the backend's list of replicas.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kynomesh_api::AgentDeploy;
use kynomesh_proto::{
    daemon::LoadReport,
    journal::{JournalStatus, SetReplicas},
};

use super::{
    replicas::ReplicaList,
    summary::{AgentRecordsSummary, JournalState, JournalSummary, UsageSummary},
    writers::Writers,
};

/// How long after the daemon's start a journal that has yet to answer is only starting.
const START_TIME: Duration = Duration::from_secs(60);
/// A broker's writes are in trouble once they have waited for this long.
const MAX_LAG_SECONDS: f64 = 10.0;

#[derive(Default)]
pub(crate) struct JournalTracker {
    replicas: ReplicaList,
    /// By agent.
    writers: BTreeMap<String, Writers>,
    /// The last answer that had no problem. Its figures stand while there is no newer one.
    figures: Option<JournalStatus>,
    contact: Contact,
}

/// How the last call to the journal has turned out.
#[derive(Default)]
enum Contact {
    #[default]
    NotTried,
    NeverAnswered {
        first_try: Duration,
    },
    Failed(String),
    Problem(String),
    Fine,
}

impl JournalTracker {
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        if report.journal.is_some() {
            self.replicas.on_report(&report.agent, &report.replica, now);
            self.writers.entry(report.agent.clone()).or_default().on_report(report, now);
        }
    }

    /// Call it only with a list that is known to be current.
    pub(crate) fn on_listing(&mut self, deploys: &[AgentDeploy], now: Duration) {
        self.replicas.on_listing(deploys, now);
    }

    pub(crate) fn on_answer(&mut self, answer: Result<JournalStatus, String>, now: Duration) {
        self.contact = match (answer, &self.contact) {
            (Ok(status), _) if status.problem.is_empty() => {
                self.figures = Some(status);
                Contact::Fine
            }
            (Ok(status), _) => Contact::Problem(status.problem),
            (Err(_), Contact::NotTried) => Contact::NeverAnswered { first_try: now },
            (Err(_), Contact::NeverAnswered { first_try }) if now < *first_try + START_TIME => {
                return;
            }
            (Err(cause), _) => Contact::Failed(cause),
        };
    }

    /// Forgets the brokers that have fallen silent.
    pub(crate) fn expire(&mut self, now: Duration) {
        self.replicas.expire(now);
        self.writers.values_mut().for_each(|writers| writers.expire(now));
    }

    /// What to tell the journal.
    pub(crate) fn replicas(&self, now: Duration) -> SetReplicas {
        self.replicas.message(self.recorded_agents(), now)
    }

    pub(crate) fn summary(&self) -> JournalSummary {
        let names: BTreeSet<_> = self.replicas.agents().chain(self.recorded_agents()).collect();
        let agents: Vec<_> = names.into_iter().map(|name| self.summary_of(name)).collect();
        let (state, cause) = self.state(&agents);
        let mut usage: Vec<_> = self.figures.iter().flat_map(|it| &it.usage).collect();
        usage.sort_by_key(|it| (&it.agent, &it.version, &it.caller));
        JournalSummary {
            usage: usage.into_iter().map(UsageSummary::from).collect(),
            state,
            cause,
            size_bytes: self.figures.as_ref().map(|it| it.size_bytes),
            max_bytes: self.figures.as_ref().map(|it| it.max_bytes),
            warnings: agents.iter().flat_map(AgentRecordsSummary::warnings).collect(),
            agents,
        }
    }

    fn recorded_agents(&self) -> impl Iterator<Item = &String> {
        self.figures.iter().flat_map(|figures| figures.agents.keys())
    }

    fn summary_of(&self, name: &str) -> AgentRecordsSummary {
        let records = self.figures.as_ref().and_then(|it| it.agents.get(name));
        let (records, writers) = (records.copied().unwrap_or_default(), self.writers.get(name));
        AgentRecordsSummary {
            name: name.to_owned(),
            tasks: records.tasks,
            unfinished: records.unfinished,
            hidden: records.hidden,
            replica_lost: records.replica_lost,
            hold_expired: records.hold_expired,
            evicted: records.evicted,
            dropped_by_journal: records.dropped,
            dropped_by_brokers: writers.map_or(0, |it| it.dropped),
            vanished_brokers: writers.map_or(0, |it| it.vanished),
            undelivered: records.undelivered,
            lag_seconds: writers.map_or(0.0, Writers::lag_seconds),
            failing_brokers: writers.map_or(0, Writers::failing),
        }
    }

    fn state(&self, agents: &[AgentRecordsSummary]) -> (JournalState, String) {
        let behind = agents.iter().find(|agent| agent.lag_seconds >= MAX_LAG_SECONDS);
        match (&self.contact, behind) {
            (Contact::Failed(cause), _) => (JournalState::Unreachable, cause.clone()),
            (Contact::Problem(problem), _) => (JournalState::Failing, problem.clone()),
            (Contact::NotTried | Contact::NeverAnswered { .. }, _) => {
                (JournalState::Starting, "it has yet to answer".to_owned())
            }
            (Contact::Fine, Some(AgentRecordsSummary { name, lag_seconds, .. })) => {
                let cause = format!("a broker of {name} has waited {lag_seconds:.0} s to write");
                (JournalState::Lagging, cause)
            }
            (Contact::Fine, None) => (JournalState::Healthy, String::new()),
        }
    }
}
