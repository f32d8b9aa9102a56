//! The activators that stand in for one agent. There are two while one replaces the other.

use kynomesh_proto::daemon::{ActivatorPlan, HeldCalls, KnownCard};
use tokio::sync::watch;

/// Sends plans to one activator.
pub(crate) type ActivatorSender = watch::Sender<ActivatorPlan>;

/// Each with its last report.
#[derive(Default)]
pub(crate) struct Activators(Vec<(ActivatorSender, HeldCalls)>);

impl Activators {
    /// Returns the same activator's report before this one.
    pub(crate) fn on_report(
        &mut self,
        plans: &ActivatorSender,
        report: HeldCalls,
    ) -> Option<HeldCalls> {
        match self.0.iter_mut().find(|(known, _)| known.same_channel(plans)) {
            Some((_, last)) => Some(std::mem::replace(last, report)),
            None => {
                self.0.retain(|(known, _)| !known.is_closed());
                // A new one is answered even if the plan is empty.
                plans.send_modify(|_| ());
                self.0.push((plans.clone(), report));
                None
            }
        }
    }

    /// Absent if no activator is connected.
    pub(crate) fn held_calls(&self) -> Option<u32> {
        let connected = self.0.iter().filter(|(plans, _)| !plans.is_closed());
        connected.map(|(_, last)| last.calls).reduce(u32::saturating_add)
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
