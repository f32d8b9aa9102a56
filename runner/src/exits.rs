//! The last exit of each of a replica's processes, for the agent's verdict and the dashboard.

use std::{cell::RefCell, collections::BTreeMap, path::Path};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kynomesh_api::ProcessExit;
use kynomesh_daemon::Crash;
use tracing::warn;

#[derive(Default)]
pub(crate) struct Exits(RefCell<BTreeMap<&'static str, ProcessExit>>);

impl Exits {
    pub(crate) fn record(&self, replica: &str, container: &'static str, code: i32) {
        let mut exits = self.0.borrow_mut();
        let restarts =
            exits.get(container).map_or(0, |last| last.restarts + u32::from(!last.has_recovered));
        let exit = ProcessExit {
            replica: replica.to_owned(),
            container: container.to_owned(),
            code,
            restarts,
            at: Time(Timestamp::now()),
            has_recovered: false,
        };
        exits.insert(container, exit);
    }

    /// Call it when the replica is ready.
    pub(crate) fn record_recovery(&self) {
        for exit in self.0.borrow_mut().values_mut().filter(|exit| !exit.has_recovered) {
            (exit.has_recovered, exit.restarts) = (true, exit.restarts + 1);
        }
    }

    pub(crate) fn all(&self) -> Vec<ProcessExit> {
        self.0.borrow().values().cloned().collect()
    }
}

/// Returns a function that saves a crash of one of a replica's processes as its agent's latest.
pub(crate) fn crash_saver(
    run: &Path,
    agent: &str,
    replica: &str,
    version: String,
    container: &'static str,
) -> impl Fn(i32, Vec<String>) + use<> {
    let (run, agent, replica) = (run.to_owned(), agent.to_owned(), replica.to_owned());
    move |code, lines| {
        let crash = Crash {
            replica: replica.clone(),
            version: version.clone(),
            container: container.to_owned(),
            code,
            at: Timestamp::now().as_second(),
            lines,
        };
        if let Err(cause) = crash.write(&run, &agent) {
            warn!(replica, %cause, "cannot save its last lines for the dashboard");
        }
    }
}
