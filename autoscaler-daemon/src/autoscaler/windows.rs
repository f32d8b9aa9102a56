//! An agent's recent traffic, as rates and means over windows.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use kynomesh_load::meter::TRANSPORTS;
use kynomesh_proto::daemon::Traffic;
use serde::Serialize;

/// The longest window, and so how long samples are kept.
pub(crate) const MAX_WINDOW: Duration = Duration::from_secs(1800);
const WINDOWS: [(&str, u64); 3] = [("1m", 60), ("5m", 300), ("15m", 900)];

type Sample = [Traffic; TRANSPORTS.len()];

#[derive(Debug, Default)]
pub(crate) struct TrafficWindows {
    /// Finished samples with their start and end times, oldest first.
    samples: VecDeque<(Duration, Duration, Sample)>,
    current: Sample,
    current_since: Option<Duration>,
}

/// Traffic rates and means, each by the name of the window.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WindowStats {
    processing_rates: BTreeMap<&'static str, f64>,
    stream_message_rates: BTreeMap<&'static str, f64>,
    inflights: BTreeMap<&'static str, f64>,
}

impl TrafficWindows {
    /// Adds finished requests and stream messages to the current sample.
    pub(crate) fn add(&mut self, transport: &str, new: &Traffic) {
        if let Some(current) = self.current_for(transport) {
            current.requests = current.requests.saturating_add(new.requests);
            current.stream_messages = current.stream_messages.saturating_add(new.stream_messages);
        }
    }

    /// Ends the current sample. `latest` gives what each replica has in flight.
    pub(crate) fn close<'a>(
        &mut self,
        now: Duration,
        latest: impl Iterator<Item = (&'a String, &'a Traffic)>,
    ) {
        for (transport, traffic) in latest {
            if let Some(current) = self.current_for(transport) {
                current.inflight = current.inflight.saturating_add(traffic.inflight);
            }
        }
        let sample = std::mem::take(&mut self.current);
        self.samples.extend(
            self.current_since.replace(now).map(|current_since| (current_since, now, sample)),
        );
        while self.samples.pop_front_if(|(_, end, _)| *end + MAX_WINDOW <= now).is_some() {}
    }

    /// The totals, and the same for each transport. A window that is longer than the daemon's
    /// uptime covers only the uptime.
    pub(crate) fn stats(
        &self,
        custom: Option<u64>,
    ) -> (WindowStats, BTreeMap<&'static str, WindowStats>) {
        let of = |pick: std::ops::Range<usize>| {
            let mut stats = WindowStats::default();
            for (name, seconds) in WINDOWS.into_iter().chain(custom.map(|it| ("custom", it))) {
                let [requests, messages, inflight] =
                    self.means(Duration::from_secs(seconds), pick.clone());
                stats.processing_rates.insert(name, requests);
                stats.stream_message_rates.insert(name, messages);
                stats.inflights.insert(name, inflight);
            }
            stats
        };
        let each = TRANSPORTS.into_iter().enumerate().map(|(at, name)| (name, of(at..at + 1)));
        (of(0..TRANSPORTS.len()), each.collect())
    }

    fn means(&self, window: Duration, transports: std::ops::Range<usize>) -> [f64; 3] {
        let start = self.current_since.unwrap_or_default().saturating_sub(window);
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

    fn current_for(&mut self, transport: &str) -> Option<&mut Traffic> {
        self.current.get_mut(TRANSPORTS.iter().position(|name| *name == transport)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_window_is_the_mean_of_its_own_span() {
        let mut windows = TrafficWindows::default();
        let grpc = "grpc".to_owned();
        for second in 0..=2000 {
            let busy = u64::from(second > 1970);
            let traffic = Traffic { inflight: 4 * busy, requests: 10 * busy, stream_messages: 0 };
            windows.add(&grpc, &traffic);
            windows.close(Duration::from_secs(second), [(&grpc, &traffic); 2].into_iter());
        }
        let (all, by_transport) = windows.stats(Some(10));
        let by_window = |all: &BTreeMap<_, f64>| ["custom", "1m", "5m"].map(|window| all[window]);
        assert_eq!(by_window(&all.processing_rates), [10.0, 5.0, 1.0]);
        assert_eq!(by_window(&all.inflights), [8.0, 4.0, 0.8]);
        assert_eq!(by_transport["grpc"], all);
        assert_eq!(by_transport["rest"].inflights["1m"], 0.0);
        assert_eq!(windows.samples.len() as u64, MAX_WINDOW.as_secs());
    }
}
