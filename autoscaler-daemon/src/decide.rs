//! From load and a knee to a count of replicas, with the reason.

use std::{collections::VecDeque, time::Duration};

use kynomesh_api::Scale;

use crate::Knee;

/// Demand is averaged over each of these. The shorter raise the count, and all have to allow a fall.
const SURGE_WINDOW: Duration = Duration::from_secs(3);
const RISE_WINDOW: Duration = Duration::from_secs(30);
const FALL_WINDOW: Duration = Duration::from_secs(60);
/// Load this far over the target is a surge. At the default target, that is the knee itself.
const SURGE: f64 = 1.25;
/// How long replicas stay after a surge, since bursts come in runs.
const SURGE_HOLD: Duration = Duration::from_secs(70);
const DEFAULT_DOWN_COOLDOWN_SECONDS: u32 = 5;

/// What the autoscaler wants, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The count to have now.
    pub replicas: u32,
    /// A sentence for a person.
    pub reason: String,
}

/// What a decision is made from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Situation {
    pub(crate) now: Duration,
    pub(crate) scale: Scale,
    pub(crate) replicas: u32,
    pub(crate) knee: Knee,
    /// Calls in flight over all replicas, with those that would be if none were refused.
    pub(crate) demand: f64,
    /// Whether that is all: no replica's report is missing.
    pub(crate) is_complete: bool,
    /// The most calls that all replicas together are meant to carry.
    pub(crate) cap: Option<f64>,
}

#[derive(Debug, Default)]
pub(crate) struct Decider {
    /// Recent demand, oldest first.
    demand: VecDeque<(Duration, f64)>,
    /// Since when no report has been missing.
    complete_since: Option<Duration>,
    last_surge: Option<Duration>,
    pub(crate) last_scaled: Option<Duration>,
}

impl Decider {
    pub(crate) fn decide(&mut self, situation: &Situation) -> Decision {
        let Situation { now, scale, replicas, demand, is_complete, .. } = *situation;
        self.demand.push_back((now, demand));
        self.demand.retain(|(at, _)| now.saturating_sub(*at) < FALL_WINDOW);
        self.complete_since = is_complete.then(|| self.complete_since.unwrap_or(now));
        if !scale.is_enabled() {
            return Decision { replicas, reason: "autoscaling is disabled".to_owned() };
        }
        let wanted = self.wanted(situation);
        match self.limited(wanted.replicas, situation) {
            Some((replicas, limit)) => {
                Decision { replicas, reason: format!("{}; {limit}", wanted.reason) }
            }
            None => wanted,
        }
    }

    fn wanted(&mut self, situation: &Situation) -> Decision {
        let Situation { now, scale, replicas, knee, .. } = *situation;
        let within =
            |then: Option<Duration>, time| then.is_some_and(|then| now.saturating_sub(then) < time);
        let [latest, recent, lasting] = [SURGE_WINDOW, RISE_WINDOW, FALL_WINDOW].map(|window| {
            let samples = self.demand.iter().filter(|(at, _)| within(Some(*at), window));
            samples.clone().map(|(_, demand)| demand).sum::<f64>() / samples.count() as f64
        });
        let each = knee.calls * f64::from(scale.target_percentage()) / 100.0;
        if latest > SURGE * each * f64::from(replicas) {
            let surge = need("a surge to", latest, situation);
            if surge.replicas > replicas {
                self.last_surge = Some(now);
                return surge;
            }
        }
        let rise = need("a load of", latest.min(recent), situation);
        if rise.replicas > replicas {
            return rise;
        }
        let fall = need("a recent load of", latest.max(recent).max(lasting), situation);
        let hold = match self.complete_since {
            _ if fall.replicas.min(scale.max()) > replicas => "waiting to see whether that lasts",
            _ if fall.replicas.max(scale.min()) >= replicas => return fall,
            None => "but some replicas are not reporting",
            since if within(since, RISE_WINDOW) => "waiting for more reports",
            _ if within(self.last_surge, SURGE_HOLD) => "holding after a surge",
            _ => return fall,
        };
        Decision { replicas, reason: format!("{}; {hold}", fall.reason) }
    }

    /// The nearest count that the spec allows now, and why, unless that is `wanted` itself.
    ///
    /// A count outside the bounds is brought inside at once, whatever the pace.
    fn limited(&self, wanted: u32, situation: &Situation) -> Option<(u32, String)> {
        let Situation { now, scale, replicas, .. } = *situation;
        let (cooldown, step) = match wanted > replicas {
            true => (
                scale.scale_up_cooldown_seconds.unwrap_or(0),
                scale.replicas_per_scale_up.unwrap_or(u32::MAX),
            ),
            false => (
                scale.scale_down_cooldown_seconds.unwrap_or(DEFAULT_DOWN_COOLDOWN_SECONDS),
                scale.replicas_per_scale_down.unwrap_or((replicas / 2).max(1)),
            ),
        };
        let is_cooling = self
            .last_scaled
            .is_some_and(|then| now.saturating_sub(then).as_secs() < cooldown.into());
        let step = if is_cooling { 0 } else { step };
        let paced = wanted.clamp(replicas.saturating_sub(step), replicas.saturating_add(step));
        let allowed = paced.clamp(scale.min(), scale.max());
        let limit = match allowed {
            _ if allowed == wanted => return None,
            _ if allowed == scale.max() && wanted > allowed => format!("max is {allowed}"),
            _ if allowed == scale.min() && wanted < allowed => format!("min is {allowed}"),
            _ if is_cooling => format!("the cooldown of {cooldown} s is not over"),
            _ => format!("one step is at most {step}"),
        };
        Some((allowed, limit))
    }
}

/// ceil(calls / (knee × target)), in words too.
fn need(what: &str, calls: f64, &Situation { scale, knee, cap, .. }: &Situation) -> Decision {
    let (what, calls) =
        cap.filter(|cap| *cap < calls).map_or((what, calls), |cap| ("the cap of", cap));
    let percentage = scale.target_percentage();
    // Rounding in a mean must not add a replica.
    let replicas =
        ((calls / (knee.calls * f64::from(percentage) / 100.0) - 1e-6).ceil() as u32).max(1);
    let reason = format!("{what} {calls:.1} calls needs {replicas} at {percentage}% of {knee}");
    Decision { replicas, reason }
}

#[cfg(test)]
mod tests;
