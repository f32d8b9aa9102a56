//! Counts the conversations that an agent's replicas have lost.

use std::{collections::HashMap, time::Duration};

use kynomesh_load::meter::SIBLING_TIMEOUT;
use kynomesh_proto::daemon::{Conversations, LoadReport};

#[derive(Default)]
pub(crate) struct ConversationLosses {
    pub(crate) at_deadline: u64,
    pub(crate) to_crash: u64,
    /// By the replica's name. A broker that restarts keeps that, and its agent keeps its tasks.
    last_reports: HashMap<String, LastReport>,
}

struct LastReport {
    broker: u64,
    at: Duration,
    conversations: Conversations,
}

impl ConversationLosses {
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        let new = report.conversations.unwrap_or_default();
        let last = LastReport { broker: report.id, at: now, conversations: new };
        let old = match self.last_reports.insert(report.replica.clone(), last) {
            Some(old) if old.broker == report.id => old.conversations,
            // On a broker's first report, skip its crash losses, which an earlier daemon has counted.
            // Count its deadline losses, which only its final reports carry.
            _ => Conversations { lost_at_deadline: 0, ..new },
        };
        self.at_deadline += new.lost_at_deadline.saturating_sub(old.lost_at_deadline);
        self.to_crash += new.lost_to_crash.saturating_sub(old.lost_to_crash);
    }

    /// Counts the live conversations of replicas that have gone without a last report.
    pub(crate) fn count_missing(&mut self, now: Duration) {
        let gone =
            self.last_reports.extract_if(|_, it| now.saturating_sub(it.at) >= SIBLING_TIMEOUT);
        self.to_crash += gone.map(|(_, last)| u64::from(last.conversations.live)).sum::<u64>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(
        replica: &str,
        id: u64,
        [live, lost_at_deadline, lost_to_crash]: [u64; 3],
    ) -> LoadReport {
        let conversations = Conversations {
            live: live as u32,
            lost_at_deadline,
            lost_to_crash,
            ..Default::default()
        };
        LoadReport {
            replica: replica.into(),
            id,
            conversations: Some(conversations),
            ..Default::default()
        }
    }

    #[test]
    fn each_loss_counts_once_and_a_brokers_restart_is_none() {
        let mut losses = ConversationLosses::default();
        for (second, report) in [
            (0, report("vanishes", 1, [1, 0, 0])),
            (0, report("restarts", 2, [10, 0, 0])),
            (0, report("runs out of time", 3, [100, 0, 0])),
            (0, report("loses its agent", 4, [1000, 0, 7])),
            (1, report("runs out of time", 3, [0, 100, 0])),
            (2, report("runs out of time", 3, [0, 100, 0])),
            (9, report("loses its agent", 4, [0, 0, 1007])),
            (9, report("restarts", 5, [10, 0, 0])),
        ] {
            losses.on_report(&report, Duration::from_secs(second));
        }
        (0..2).for_each(|_| losses.count_missing(Duration::from_secs(20)));
        assert_eq!((losses.at_deadline, losses.to_crash), (100, 1001));
    }
}
