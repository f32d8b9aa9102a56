//! What makes an agent's replicas behave as one. A broker that runs alone has none of it.
//!
//! The daemon tells each broker of its siblings and of its share of the cap. All else passes
//! between the brokers, so it goes on while the daemon is down.

mod answer;
mod borrow;
mod inquiry;
mod link;
mod list;
mod merge;
mod meter;
mod owners;
mod page;
mod peer_cards;
mod report;
mod route;
mod siblings;
mod tasks;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kynomesh_proto::trust::Identity;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    answer::{AnswerSiblings, mark_unsent},
    inquiry::Inquiry,
    link::{Forwarded, Links},
    meter::Timing,
    owners::Key,
    report::{LAST_REPORT_TIME, report},
    route::Route,
    tasks::Background,
};
use self::{meter::WorkMeter, owners::Owners, siblings::Siblings, tasks::Tasks};
use crate::AgentAddress;

/// How long a new broker stays unready for want of the daemon's first plan.
const JOIN_TIME: Duration = Duration::from_secs(6);

/// A broker's place in an AgentSet.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The set's daemon.
    pub daemon: AgentAddress,
    /// The agent's short name.
    pub agent: String,
    /// This replica's name.
    pub replica: String,
    /// What proves that to the daemon and to its siblings.
    pub identity: Identity,
    /// The address at which its siblings reach it.
    pub sibling_listen: SocketAddr,
}

/// What all workers share.
pub(crate) struct Set {
    pub(crate) membership: Membership,
    pub(crate) meter: WorkMeter,
    pub(crate) owners: Owners,
    pub(crate) tasks: Tasks,
    siblings: Siblings,
    /// Tells this run of a broker from any other.
    id: u64,
    counts_tasks: AtomicBool,
    joined: CancellationToken,
    started: Instant,
}

impl Set {
    pub(crate) fn new(membership: Membership) -> Arc<Self> {
        Arc::new(Self {
            membership,
            meter: WorkMeter::default(),
            owners: Owners::default(),
            tasks: Tasks::default(),
            siblings: Siblings::default(),
            id: fastrand::u64(..),
            counts_tasks: AtomicBool::new(false),
            joined: CancellationToken::new(),
            started: Instant::now(),
        })
    }

    pub(crate) fn counts_tasks(&self) -> bool {
        self.counts_tasks.load(Relaxed)
    }

    pub(crate) fn ready_siblings(&self) -> usize {
        self.siblings.all().iter().filter(|sibling| sibling.state().is_ready).count()
    }

    /// Whether its siblings know of it, or the daemon has had its chance to tell them.
    pub(crate) fn has_joined(&self) -> bool {
        self.joined.is_cancelled() || self.started.elapsed() > JOIN_TIME
    }
}
