//! Renews this broker's leases with its lenders, and with all siblings while the daemon is away.
//!
//! Silence is counted in periods and not read from a clock. So a broker that has itself been frozen
//! does not take the others for gone when it wakes.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kynomesh_load::division::Standing;
use tokio::time::{MissedTickBehavior, interval};

use super::leases::Leases;
use crate::config::limits;

/// The way to the siblings.
pub(crate) trait Renewer {
    fn sibling_ids(&self) -> Vec<u64>;

    /// Returns nothing if the sibling cannot be reached. It may wait for as long as that is silent.
    async fn renew(&self, id: u64) -> Option<Renewal>;
}

/// The answer of whichever broker is at a sibling's address.
pub(crate) enum Renewal {
    From(u64, Standing),
    /// It is of the last release, and does not know the question.
    NotUnderstood,
}

#[derive(Default)]
struct Contact {
    silent_periods: u32,
    is_being_asked: bool,
    has_answered: bool,
    standing: Option<Standing>,
}

/// Runs for the life of the broker.
pub(crate) async fn renew_leases(leases: Arc<Leases>, renewer: impl Renewer) {
    let (mut contacts, mut asking) = (BTreeMap::<u64, Contact>::new(), FuturesUnordered::new());
    let mut periods = interval(limits::RENEWAL_PERIOD);
    periods.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let ask = async |id| (id, renewer.renew(id).await);
    loop {
        tokio::select! {
            biased;
            Some((id, renewal)) = asking.next() => {
                contacts.entry(id).and_modify(|it| it.record(id, renewal));
            }
            _ = leases.until_in_use().then(|()| periods.tick()) => {
                let (asks_all, mut wanted) = (leases.count_period(), leases.loans.lenders());
                if asks_all {
                    wanted.extend(renewer.sibling_ids());
                }
                contacts.retain(|id, it| it.is_being_asked || wanted.contains(id));
                wanted.into_iter().for_each(|id| _ = contacts.entry(id).or_default());
                for (id, contact) in &mut contacts {
                    contact.silent_periods = contact.silent_periods.saturating_add(1);
                    let is_silent = contact.silent_periods > limits::SILENT_LENDER_PERIODS;
                    leases.loans.set_lender_is_silent(*id, is_silent);
                    if !std::mem::replace(&mut contact.is_being_asked, true) {
                        asking.push(ask(*id));
                    }
                }
                if asks_all {
                    let answering = contacts.iter().filter(|(_, it)| it.has_lease());
                    leases.divide_cap(answering.map(|(id, it)| (*id, it.standing)));
                }
            }
        }
    }
}

impl Contact {
    fn record(&mut self, id: u64, renewal: Option<Renewal>) {
        self.is_being_asked = false;
        self.standing = match renewal {
            Some(Renewal::From(answerer, standing)) if answerer == id => Some(standing),
            Some(Renewal::NotUnderstood) => None,
            // A broker that has restarted at the address knows nothing of the one before it.
            Some(Renewal::From(..)) | None => return,
        };
        (self.silent_periods, self.has_answered) = (0, true);
    }

    fn has_lease(&self) -> bool {
        self.has_answered && self.silent_periods <= limits::LEASE_PERIODS
    }
}
