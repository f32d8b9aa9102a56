//! An AgentSet's daemon: it receives its brokers' load reports, learns each agent's capacity, and
//! sets the replica counts.
//!
//! [`Autoscaler`] is the pure part, for one agent. [`run`] connects it to brokers and to a
//! [`Backend`].
//!
//! A module imports only those before it in this list: `config`, `operator`, `autoscaler`, `health`,
//! `rollout`, `backend`, `directory`, `planner`, `activators`, `losses`, `callers`, `journal`,
//! `agents`, `api`, `journal_link`, `control_loop`, `run`.

mod activators;
mod agent_state;
mod agents;
mod api;
mod autoscaler;
mod backend;
mod callers;
mod config;
mod control_loop;
mod directory;
mod health;
mod journal;
mod journal_link;
mod losses;
mod operator;
mod planner;
mod rollout;
mod roster;
mod run;
mod team;

pub use self::{
    api::{
        operator_routes::task_routes,
        overview::{Overview, Summary},
        replica_load::ReplicaLoad,
        routes::AGENTS_PATH,
    },
    autoscaler::{
        agent::{Assessment, Autoscaler, ReplicaCounts},
        capacity_test::CapacityTest,
        decide::Decision,
        forecast::TeamView,
        history::ScaleEvent,
        knee::{Knee, KneeBasis},
    },
    backend::{Backend, cluster::ClusterBackend, crashes::Crash, local::LocalBackend},
    callers::CallerTraffic,
    config::Config,
    health::{calls::RecentCalls, service_log::UnservedCalls},
    journal::summary::{AgentRecordsSummary, JournalState, JournalSummary, UsageSummary},
    operator::{OperatorToken, operator_identity},
    rollout::judge::RolloutDecision,
    run::{StartError, run},
};
