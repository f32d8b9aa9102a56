//! The daemon of a simulation.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use kynomesh_load::{
    cap_planner::{CapPlanner, Limit},
    meter::SIBLING_TIMEOUT,
};
use kynomesh_proto::daemon::{LoadReport, Plan, Sibling};
use tokio::{sync::watch, time::Instant};

use super::process::Process;

/// A broker's last report, its time, and where its plans go.
type Reporting = (LoadReport, Duration, watch::Sender<Plan>);

pub(super) struct Daemon {
    pub(super) process: Rc<Process>,
    limit: Limit,
    started: Instant,
    planner: RefCell<CapPlanner>,
    brokers: RefCell<BTreeMap<u64, Reporting>>,
}

impl Daemon {
    pub(super) fn start(limit: Limit) -> Rc<Self> {
        let (process, started) = (Process::start(Duration::from_millis(1)), Instant::now());
        Rc::new(Self {
            process,
            limit,
            started,
            planner: Default::default(),
            brokers: Default::default(),
        })
    }

    pub(super) fn on_report(&self, report: LoadReport, plans: watch::Sender<Plan>, ready: u32) {
        let (mut planner, mut brokers) = (self.planner.borrow_mut(), self.brokers.borrow_mut());
        let (from, now) = (report.id, self.started.elapsed());
        planner.on_report(&report, report.draining, now);
        brokers.retain(|_, (other, at, _)| {
            now - *at < SIBLING_TIMEOUT && other.sibling_address != report.sibling_address
        });
        brokers.insert(from, (report, now, plans));
        let slots_of = planner.plan(self.limit, ready, now);
        for (to, (report, _, plans)) in brokers.iter() {
            let others = brokers.values().map(|it| &it.0).filter(|it| it.id != *to);
            let sibling = |it: &LoadReport| Sibling {
                id: it.id,
                address: it.sibling_address.clone(),
                ..Sibling::default()
            };
            let plan = Plan {
                answers: report.number,
                siblings: others.map(sibling).collect(),
                lists_all: now >= SIBLING_TIMEOUT,
                ..slots_of(*to)
            };
            if *to == from || *plans.borrow() != plan {
                plans.send_replace(plan);
            }
        }
    }
}
