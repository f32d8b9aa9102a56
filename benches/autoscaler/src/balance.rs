//! Places each call as the brokers do.
//!
//! A call arrives at any replica that serves. That one offers it to the sibling which it believes to
//! be the least busy, and the sibling takes it if it really is clearly less busy. A broker hears of
//! its siblings' loads once a second, and in each reply to an offer.

use fastrand::Rng;
use kynomesh_load::balance::is_clearly_less;

/// For one second, in which the same replicas serve. They are known by their indices.
pub(crate) struct Balancer {
    /// For each replica, the load that it believes each one to have.
    believed: Vec<Vec<u32>>,
}

impl Balancer {
    /// Takes the load that each replica has advertised in its last report.
    pub(crate) fn new(loads: Vec<u32>) -> Self {
        Self { believed: vec![loads.clone(); loads.len()] }
    }

    /// Returns the replica that serves the next call. `load_of` gives what a replica advertises now.
    pub(crate) fn place(&mut self, rng: &mut Rng, mut load_of: impl FnMut(usize) -> u32) -> usize {
        let count = self.believed.len();
        let (arrival, start) = (rng.usize(..count), rng.usize(..count));
        let (own, believed) = (load_of(arrival), &mut self.believed[arrival]);
        let siblings = (start..count).chain(0..start).filter(|it| *it != arrival);
        let least = siblings.min_by_key(|it| believed[*it]);
        let Some(sibling) = least.filter(|it| is_clearly_less(believed[*it], own)) else {
            return arrival;
        };
        believed[sibling] = load_of(sibling);
        if !is_clearly_less(believed[sibling], own) {
            return arrival;
        }
        believed[sibling] += 1;
        sibling
    }
}
