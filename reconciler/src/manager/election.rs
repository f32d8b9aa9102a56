//! Leader election on a Lease.
//!
//! Clocks on different machines are never compared. A leader stops `renewDeadline` after it began
//! its last successful renewal. The others wait for the longer `leaseDuration`, from when they saw
//! that renewal.

use std::{cell::RefCell, future::pending, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher},
};
use kynomesh_api::configuration::LeaderElection;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

pub(super) struct Election<'a> {
    api: Api<Lease>,
    config: &'a LeaderElection,
    identity: String,
    /// The last Lease that was read, and when that version was first seen.
    seen: RefCell<(LeaseSpec, Instant)>,
}

enum Attempt {
    /// This replica holds the Lease, as of this time.
    Acquired(Instant),
    /// Another replica holds it until this time, unless it renews.
    Taken(Instant),
    Failed,
}

impl<'a> Election<'a> {
    pub(super) fn new(client: Client, config: &'a LeaderElection, pod: Option<&str>) -> Self {
        Self {
            api: Api::namespaced(client, &config.resource_namespace),
            config,
            // The random part makes a restarted container a new candidate.
            identity: format!("{}_{:08x}", pod.unwrap_or("outside"), fastrand::u32(..)),
            seen: RefCell::new((LeaseSpec::default(), Instant::now())),
        }
    }

    /// Waits until this replica is the leader, and returns the time from which its Lease counts.
    pub(super) async fn acquire(&self) -> Instant {
        if !self.config.leader_elect {
            return Instant::now();
        }
        let only = watcher::Config::default()
            .fields(&format!("metadata.name={}", self.config.resource_name));
        let mut changes = pin!(watcher(self.api.clone(), only).default_backoff());
        loop {
            let retry = Instant::now() + self.config.retry_period.0;
            let next = match self.attempt().await {
                Attempt::Acquired(at) => {
                    info!(identity = self.identity, "leading");
                    return at;
                }
                Attempt::Taken(until) => until.min(retry),
                Attempt::Failed => retry,
            };
            let _ = timeout_at(next, changes.next()).await;
        }
    }

    /// Keeps renewing the Lease, and returns when this replica is no longer the leader.
    pub(super) async fn renew_until_lost(&self, mut renewed: Instant) {
        if !self.config.leader_elect {
            return pending().await;
        }
        let renew = async || {
            sleep(self.config.retry_period.0).await;
            self.attempt().await
        };
        while let Ok(attempt) = timeout_at(renewed + self.config.renew_deadline.0, renew()).await {
            match attempt {
                Attempt::Acquired(at) => renewed = at,
                Attempt::Taken(_) => break,
                Attempt::Failed => {}
            }
        }
        warn!(identity = self.identity, "no longer leading, since the Lease was not renewed");
    }

    /// Releases the Lease, so that another replica can lead at once. This one must have stopped
    /// reconciling.
    pub(super) async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.config.resource_name).await?;
            if let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_holder(spec)) {
                spec.holder_identity = None;
                self.api
                    .replace(&self.config.resource_name, &PostParams::default(), &lease)
                    .await?;
            }
            Ok(())
        };
        if self.config.leader_elect {
            self.with_timeout(release).await;
        }
    }

    async fn attempt(&self) -> Attempt {
        let (began, name) = (Instant::now(), &self.config.resource_name);
        let attempt = async {
            let found = self.api.get_opt(name).await?;
            let (spec, since) = self.observe(found.as_ref());
            let seconds = spec.lease_duration_seconds.unwrap_or_default().try_into().unwrap_or(0);
            let until = since + Duration::from_secs(seconds);
            let is_free = spec.holder_identity.as_ref().is_none_or(String::is_empty);
            if !is_free && !self.is_holder(&spec) && Instant::now() < until {
                return Ok(Attempt::Taken(until));
            }
            let (exists, params) = (found.is_some(), PostParams::default());
            let mut lease = Lease { spec: Some(self.claimed(spec)), ..found.unwrap_or_default() };
            lease.metadata.name = Some(name.clone());
            // Either fails if another replica has written meanwhile.
            match exists {
                true => self.api.replace(name, &params, &lease).await?,
                false => self.api.create(&params, &lease).await?,
            };
            Ok(Attempt::Acquired(began))
        };
        self.with_timeout(attempt).await.unwrap_or(Attempt::Failed)
    }

    /// Records the Lease and returns it. If it has been deleted, the last version still counts,
    /// since its holder may still be reconciling.
    fn observe(&self, lease: Option<&Lease>) -> (LeaseSpec, Instant) {
        let mut seen = self.seen.borrow_mut();
        if let Some(spec) = lease.and_then(|it| it.spec.as_ref()).filter(|it| **it != seen.0) {
            *seen = (spec.clone(), Instant::now());
        }
        seen.clone()
    }

    fn claimed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if !self.is_holder(&spec) {
            spec.acquire_time = now.clone();
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
        }
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.config.lease_duration.0.as_secs_f64().ceil() as i32),
            renew_time: now,
            ..spec
        }
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// Runs `calls` with half the renew deadline as a timeout, which leaves time for a retry.
    async fn with_timeout<T>(&self, calls: impl Future<Output = kube::Result<T>>) -> Option<T> {
        let error = match timeout(self.config.renew_deadline.0 / 2, calls).await {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return None,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        warn!(lease = self.config.resource_name, error, "cannot use the Lease");
        None
    }
}
