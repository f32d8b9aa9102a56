//! An agent's recent traffic, as rates and means over windows.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use kynomesh_proto::{daemon::Traffic, meter::TRANSPORTS};
use serde::Serialize;

/// How much is kept.
pub(crate) const LONGEST: Duration = Duration::from_secs(1800);
const WINDOWS: [(&str, u64); 3] = [("1m", 60), ("5m", 300), ("15m", 900)];

type Sample = [Traffic; TRANSPORTS.len()];

#[derive(Debug, Default)]
pub(crate) struct Windows {
    /// With the times at which each began and ended, oldest first.
    samples: VecDeque<(Duration, Duration, Sample)>,
    open: Sample,
    opened: Option<Duration>,
}

/// Each figure by window.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Figures {
    processing_rates: BTreeMap<&'static str, f64>,
    stream_message_rates: BTreeMap<&'static str, f64>,
    inflights: BTreeMap<&'static str, f64>,
}

impl Windows {
    /// Counts requests and messages that have ended.
    pub(crate) fn add(&mut self, transport: &str, new: &Traffic) {
        if let Some(open) = self.open_for(transport) {
            open.requests = open.requests.saturating_add(new.requests);
            open.stream_messages = open.stream_messages.saturating_add(new.stream_messages);
        }
    }

    /// Ends a sample, given what each replica has in flight.
    pub(crate) fn close<'a>(
        &mut self,
        now: Duration,
        latest: impl Iterator<Item = (&'a String, &'a Traffic)>,
    ) {
        for (transport, traffic) in latest {
            if let Some(open) = self.open_for(transport) {
                open.inflight = open.inflight.saturating_add(traffic.inflight);
            }
        }
        let sample = std::mem::take(&mut self.open);
        self.samples.extend(self.opened.replace(now).map(|opened| (opened, now, sample)));
        while self.samples.pop_front_if(|(_, end, _)| *end + LONGEST <= now).is_some() {}
    }

    /// The totals, and the same for each transport. A window covers only what the daemon has seen.
    pub(crate) fn figures(
        &self,
        custom: Option<u64>,
    ) -> (Figures, BTreeMap<&'static str, Figures>) {
        let of = |pick: std::ops::Range<usize>| {
            let mut figures = Figures::default();
            for (name, seconds) in WINDOWS.into_iter().chain(custom.map(|it| ("custom", it))) {
                let [requests, messages, inflight] =
                    self.means(Duration::from_secs(seconds), pick.clone());
                figures.processing_rates.insert(name, requests);
                figures.stream_message_rates.insert(name, messages);
                figures.inflights.insert(name, inflight);
            }
            figures
        };
        let each = TRANSPORTS.into_iter().enumerate().map(|(at, name)| (name, of(at..at + 1)));
        (of(0..TRANSPORTS.len()), each.collect())
    }

    fn means(&self, window: Duration, transports: std::ops::Range<usize>) -> [f64; 3] {
        let start = self.opened.unwrap_or_default().saturating_sub(window);
        let (mut sums, mut covered) = ([0.0; 3], 0.0);
        for (began, ended, sample) in self.samples.iter().rev().take_while(|it| it.1 > start) {
            let seconds = ended.saturating_sub(*began).as_secs_f64();
            covered += seconds;
            for traffic in &sample[transports.clone()] {
                sums[0] += traffic.requests as f64;
                sums[1] += traffic.stream_messages as f64;
                sums[2] += traffic.inflight as f64 * seconds;
            }
        }
        sums.map(|sum| if covered > 0.0 { sum / covered } else { 0.0 })
    }

    fn open_for(&mut self, transport: &str) -> Option<&mut Traffic> {
        self.open.get_mut(TRANSPORTS.iter().position(|name| *name == transport)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_is_the_mean_of_its_own_span() {
        let mut windows = Windows::default();
        let grpc = "grpc".to_owned();
        for second in 0..=2000 {
            let busy = u64::from(second > 1970);
            let traffic = Traffic { inflight: 4 * busy, requests: 10 * busy, stream_messages: 0 };
            windows.add(&grpc, &traffic);
            windows.close(Duration::from_secs(second), [(&grpc, &traffic); 2].into_iter());
        }
        let (all, by_transport) = windows.figures(Some(10));
        let by_window = |all: &BTreeMap<_, f64>| ["custom", "1m", "5m"].map(|window| all[window]);
        assert_eq!(by_window(&all.processing_rates), [10.0, 5.0, 1.0]);
        assert_eq!(by_window(&all.inflights), [8.0, 4.0, 0.8]);
        assert_eq!(by_transport["grpc"], all);
        assert_eq!(by_transport["rest"].inflights["1m"], 0.0);
        assert_eq!(windows.samples.len() as u64, LONGEST.as_secs());
    }
}
