//! One agent's replicas, which a policy adds and removes.

use fastrand::Rng;
use kynomesh_daemon::ReplicaCounts;

use crate::{
    Policy,
    balance::Balancer,
    replica::{Conditions, Quirks, Replica},
    trace::Call,
};

pub(crate) struct Fleet {
    pub(crate) replicas: Vec<Replica>,
    quirks: Quirks,
    /// The seconds until a new replica serves.
    startup: f64,
    started: usize,
    pub(crate) counts: ReplicaCounts,
    /// The indices of the replicas that take calls in this second.
    serving: Vec<usize>,
    balancer: Balancer,
    /// Calls that took over twice their work, or were refused.
    pub(crate) misses: usize,
    /// Replica-seconds.
    pub(crate) cost: f64,
    pub(crate) calls_on_removed: usize,
}

impl Fleet {
    /// With one replica, which serves.
    pub(crate) fn new(quirks: Quirks, startup: f64) -> Self {
        Self {
            replicas: vec![Replica::new(0, 0.0, 0.0, quirks)],
            quirks,
            startup,
            started: 1,
            counts: ReplicaCounts { desired: 1, ready: 1 },
            serving: Vec::new(),
            balancer: Balancer::new(Vec::new()),
            misses: 0,
            cost: 0.0,
            calls_on_removed: 0,
        }
    }

    pub(crate) fn inflight(&self) -> usize {
        self.replicas.iter().map(Replica::inflight).sum()
    }

    pub(crate) fn begin_second(&mut self, now: f64, policy: &dyn Policy) {
        let replicas = &self.replicas;
        let serves = |at: &usize| !replicas[*at].is_draining && replicas[*at].serves_from <= now;
        self.serving = (0..replicas.len()).filter(serves).collect();
        self.counts.ready = self.serving.len() as u32;
        // A cordoned replica passes each call on, unless no other serves.
        if self.serving.iter().any(|at| !replicas[*at].is_cordoned) {
            self.serving.retain(|at| !replicas[*at].is_cordoned);
        }
        let load_of = |at: &usize| replicas[*at].advertised_load(policy.capacity_test());
        self.balancer = Balancer::new(self.serving.iter().map(load_of).collect());
        self.cost += replicas.len() as f64;
    }

    /// Gives a call to the replica that the brokers would choose.
    pub(crate) fn place(
        &mut self,
        (call, request): (Call, usize),
        conditions: Conditions,
        policy: &dyn Policy,
        rng: &mut Rng,
    ) {
        let chosen = self.balancer.place(rng, |at| {
            let replica = &mut self.replicas[self.serving[at]];
            self.misses += replica.run_until(call.at, conditions);
            replica.advertised_load(policy.capacity_test())
        });
        self.misses += usize::from(!self.replicas[self.serving[chosen]].begin(call, request, rng));
    }

    pub(crate) fn run_until(&mut self, end: f64, conditions: Conditions) {
        for replica in &mut self.replicas {
            self.misses += replica.run_until(end, conditions);
        }
    }

    /// Reports to the policy, and follows its decision.
    pub(crate) fn scale(&mut self, now: f64, policy: &mut dyn Policy) {
        let reporting = self.replicas.iter_mut().filter(|it| it.serves_from <= now);
        let wanted = policy.decide(now, reporting.map(Replica::report).collect(), self.counts);
        for _ in self.counts.desired..wanted {
            self.replicas.push(Replica::new(self.started, now, now + self.startup, self.quirks));
            self.started += 1;
        }
        for replica in &mut self.replicas {
            replica.is_cordoned = policy.cordoned().iter().any(|it| it.name == replica.name);
        }
        // Replicas that are still starting are removed first, then those that are cordoned, and then
        // the least loaded.
        let mut kept: Vec<_> = self.replicas.iter_mut().filter(|it| !it.is_draining).collect();
        kept.sort_by_key(|it| {
            (it.serves_from.max(now) as u64, it.is_cordoned, usize::MAX - it.inflight())
        });
        for removed in kept.into_iter().skip(wanted as usize) {
            removed.is_draining = true;
            self.calls_on_removed += removed.inflight();
        }
        self.replicas.retain(|replica| !replica.is_draining || replica.inflight() > 0);
        self.counts.desired = wanted;
    }
}
