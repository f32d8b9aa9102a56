//! Whether an agent has so few calls that a trial would only delay its new version.

use std::{collections::VecDeque, time::Duration};

use kynomesh_proto::daemon::LoadReport;

/// With fewer sends than this in the window, and fewer in flight than that, an agent is idle.
const FEW_SENDS: f64 = 10.0;
const FEW_IN_FLIGHT: u32 = 3;
/// A busier agent is idle once it has been quiet for twice its longest pause and for ten of its mean
/// ones, within these bounds.
const QUIET_TIMES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

#[derive(Default)]
pub(super) struct Activity {
    /// How far back the sends are counted.
    pub(super) window: Duration,
    /// The seconds in which it was at work, oldest first, each with the sends that began.
    busy: VecDeque<(Duration, f64)>,
}

fn begun(report: &LoadReport) -> u64 {
    report.work.as_ref().and_then(|work| work.begun).map_or(0, |begun| begun.calls)
}

pub(super) fn inflight(report: &LoadReport) -> u32 {
    report.work.as_ref().map_or(0, |work| work.inflight)
}

impl Activity {
    /// `before` is the same broker's last report, if this daemon has had one.
    pub(super) fn add(&mut self, before: Option<&LoadReport>, report: &LoadReport, now: Duration) {
        while self.busy.pop_front_if(|(at, _)| *at + self.window <= now).is_some() {}
        let mut sends = begun(report).saturating_sub(before.map_or(0, begun)) as f64;
        if before.is_none() && sends > 0.0 {
            // Nobody knows when these came, so they are taken as spread over the broker's life.
            let pause = Duration::try_from_secs_f64(report.uptime_seconds / sends);
            let earlier = now.saturating_sub(pause.unwrap_or_default());
            if self.busy.front().is_none_or(|(first, _)| earlier < *first) {
                self.busy.push_front((earlier, 0.0));
            }
            sends *= (self.window.as_secs_f64() / report.uptime_seconds).min(1.0);
        }
        match self.busy.back_mut() {
            _ if sends == 0.0 && inflight(report) == 0 => {}
            Some(last) if last.0.as_secs() == now.as_secs() => *last = (now, last.1 + sends),
            _ => self.busy.push_back((now, sends)),
        }
    }

    pub(super) fn is_idle(&self, inflight: u32, now: Duration) -> bool {
        let recent = self.busy.iter().filter(|(at, _)| *at + self.window > now);
        let sends: f64 = recent.clone().map(|(_, sends)| sends).sum();
        if sends < FEW_SENDS {
            return inflight < FEW_IN_FLIGHT;
        }
        let (times, [least, most]) = (recent.map(|(at, _)| *at), QUIET_TIMES);
        let pauses =
            times.clone().zip(times.clone().skip(1)).map(|(from, to)| to.saturating_sub(from));
        let longest = pauses.clone().max().unwrap_or_default();
        let mean = pauses.sum::<Duration>().div_f64(sends);
        let quiet = (2 * longest).max(10 * mean).clamp(least, most);
        inflight == 0 && times.max().is_none_or(|last| now >= last + quiet)
    }
}
