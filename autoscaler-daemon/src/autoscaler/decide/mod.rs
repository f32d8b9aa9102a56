//! Decides the replica count from the load and the knee, and gives the reason.

use std::{collections::VecDeque, time::Duration};

use kynomesh_api::Scale;

use super::{knee::Knee, peaks::Peaks};

/// Demand is averaged over each of these windows. The two shorter ones can raise the count. It
/// falls only when all three allow that.
const SURGE_WINDOW: Duration = Duration::from_secs(3);
const RISE_WINDOW: Duration = Duration::from_secs(30);
const FALL_WINDOW: Duration = Duration::from_secs(60);
/// Load this many times the target is a surge. At the default target, that is the knee itself.
const SURGE_FACTOR: f64 = 1.25;
const DEFAULT_DOWN_COOLDOWN_SECONDS: u32 = 5;

/// What the autoscaler wants, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The replica count to have now.
    pub replicas: u32,
    /// The reason, as a sentence for people to read.
    pub reason: String,
}

/// The inputs of one decision.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DecisionInput {
    pub(crate) now: Duration,
    pub(crate) scale: Scale,
    /// The replicas that take work, and those beyond them that are cordoned.
    pub(crate) replicas: u32,
    pub(crate) cordoned: u32,
    pub(crate) knee: Knee,
    /// Calls in flight or waiting over all replicas, plus an estimate for those that were refused.
    /// [A backlog](super::backlog) is left out.
    pub(crate) demand: f64,
    /// What [the arrivals need](super::offered_load), with those that wait or were refused.
    pub(crate) offered: f64,
    /// The mean length of a call that no load slows.
    pub(crate) call_seconds: f64,
    /// The calls in flight that [are expected](super::forecast) by the time that a new replica serves.
    pub(crate) expected: f64,
    /// Whether every ready replica is reporting, so that `demand` is the whole demand.
    pub(crate) is_complete: bool,
    /// The cap on all replicas together, if there is one.
    pub(crate) cap: Option<f64>,
}

/// The history that decisions depend on.
#[derive(Debug, Default)]
pub(crate) struct Decider {
    /// Recent demand, oldest first.
    demand: VecDeque<(Duration, f64)>,
    /// Since when no report has been missing.
    complete_since: Option<Duration>,
    peaks: Peaks,
    pub(crate) last_scaled: Option<Duration>,
}

impl Decider {
    pub(crate) fn decide(&mut self, input: &DecisionInput) -> Decision {
        let DecisionInput { now, scale, replicas, demand, is_complete, .. } = *input;
        self.demand.push_back((now, demand));
        self.demand.retain(|(at, _)| now.saturating_sub(*at) < FALL_WINDOW);
        self.complete_since = is_complete.then(|| self.complete_since.unwrap_or(now));
        if !scale.is_enabled() {
            return Decision { replicas, reason: "autoscaling is disabled".to_owned() };
        }
        let wanted = self.wanted(input);
        match self.apply_limits(wanted.replicas, input) {
            Some((replicas, limit)) => {
                Decision { replicas, reason: format!("{}; {limit}", wanted.reason) }
            }
            None => wanted,
        }
    }

    /// The count that the load asks for, before bounds, cooldowns and step limits.
    fn wanted(&mut self, input: &DecisionInput) -> Decision {
        let DecisionInput { now, scale, replicas, cordoned, knee, demand, .. } = *input;
        let within =
            |then: Option<Duration>, time| then.is_some_and(|then| now.saturating_sub(then) < time);
        let [latest, recent, sustained] = [SURGE_WINDOW, RISE_WINDOW, FALL_WINDOW].map(|window| {
            let samples = self.demand.iter().filter(|(at, _)| within(Some(*at), window));
            samples.clone().map(|(_, demand)| demand).sum::<f64>() / samples.count() as f64
        });
        self.peaks.add(latest.min(input.offered), now);
        let target_per_replica = knee.calls * f64::from(scale.target_percentage()) / 100.0;
        let surge_level = SURGE_FACTOR * target_per_replica * f64::from(replicas);
        if latest.max(input.expected) > surge_level {
            let surge = match input.expected > latest {
                true => replicas_for("an expected surge to", input.expected, input),
                false => replicas_for("a surge to", latest, input),
            };
            if surge.replicas > replicas {
                // To wake from sleep is no sign of bursts.
                if replicas > 0 {
                    self.peaks.note_surge(now);
                }
                return surge;
            }
        }
        // A cordoned replica has nothing to start, so one second of a surge is reason enough.
        if cordoned > 0 && demand > surge_level {
            let surge = replicas_for("a surge to", demand, input);
            if surge.replicas > replicas {
                return Decision { replicas: surge.replicas.min(replicas + cordoned), ..surge };
            }
        }
        let rise = replicas_for("a load of", latest.min(recent), input);
        if rise.replicas > replicas {
            return rise;
        }
        let fall = replicas_for("a recent load of", latest.max(recent).max(sustained), input);
        let peak =
            replicas_for("a recent peak of", self.peaks.held(input.call_seconds, now), input);
        let hold = match self.complete_since {
            _ if fall.replicas.min(scale.max()) > replicas => "waiting to see whether that lasts",
            _ if fall.replicas.max(scale.min()) >= replicas => return fall,
            None => "but some replicas are not reporting",
            since if within(since, RISE_WINDOW) => "waiting for more reports",
            _ if peak.replicas > fall.replicas => {
                return Decision { replicas: peak.replicas.min(replicas), ..peak };
            }
            _ => return fall,
        };
        Decision { replicas, reason: format!("{}; {hold}", fall.reason) }
    }

    /// Applies the spec's bounds, cooldowns and step limits to `wanted`. Returns the allowed count
    /// and the limit that applied, or `None` if `wanted` is allowed.
    ///
    /// A count outside the bounds is brought inside at once, whatever the cooldown or the step.
    fn apply_limits(&self, wanted: u32, input: &DecisionInput) -> Option<(u32, String)> {
        let DecisionInput { now, scale, replicas, .. } = *input;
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
        let stepped = wanted.clamp(replicas.saturating_sub(step), replicas.saturating_add(step));
        let allowed = stepped.clamp(scale.min(), scale.max());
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

/// The replicas that `calls` need, ceil(calls / (knee × target)), with the reason.
fn replicas_for(
    what: &str,
    calls: f64,
    &DecisionInput { scale, knee, cap, .. }: &DecisionInput,
) -> Decision {
    let (what, calls) =
        cap.filter(|cap| *cap < calls).map_or((what, calls), |cap| ("the cap of", cap));
    let percentage = scale.target_percentage();
    // The small subtraction keeps a floating-point error in a mean from adding a replica.
    let replicas =
        ((calls / (knee.calls * f64::from(percentage) / 100.0) - 1e-6).ceil() as u32).max(1);
    let reason = format!("{what} {calls:.1} calls needs {replicas} at {percentage}% of {knee}");
    Decision { replicas, reason }
}

#[cfg(test)]
mod tests;
