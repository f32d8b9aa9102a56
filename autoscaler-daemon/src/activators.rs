//! The activators that stand in for one agent. There are two while one replaces the other.

use kynomesh_proto::daemon::{ActivatorPlan, KnownCard};
use tokio::sync::watch;

/// Sends plans to one activator.
pub(crate) type ActivatorSender = watch::Sender<ActivatorPlan>;

/// Each with the number of calls that it holds.
#[derive(Default)]
pub(crate) struct Activators(Vec<(ActivatorSender, u32)>);

impl Activators {
    pub(crate) fn on_report(&mut self, plans: &ActivatorSender, held_calls: u32) {
        match self.0.iter_mut().find(|(known, _)| known.same_channel(plans)) {
            Some((_, calls)) => *calls = held_calls,
            None => {
                // A new one is answered even if the plan is empty.
                plans.send_modify(|_| ());
                self.0.push((plans.clone(), held_calls));
            }
        }
    }

    /// Absent if no activator is connected.
    pub(crate) fn held_calls(&mut self) -> Option<u32> {
        self.0.retain(|(plans, _)| !plans.is_closed());
        self.0.iter().map(|(_, calls)| *calls).reduce(u32::saturating_add)
    }

    /// Sends each a plan, if that differs from its last.
    pub(crate) fn send(&self, brokers: impl Fn() -> Vec<String>, card: Option<&KnownCard>) {
        for (plans, _) in &self.0 {
            let (brokers, last) = (brokers(), plans.borrow());
            if (&last.brokers, last.card.as_ref()) != (&brokers, card) {
                drop(last);
                plans.send_replace(ActivatorPlan { brokers, card: card.cloned() });
            }
        }
    }
}
