//! This replica's part in the trial of a new version: which conversations go to that version, and
//! how its own calls fare meanwhile.
//!
//! Only sends that chance has given to a version are evidence. Those are the first of a conversation
//! and the second. So one caller's conversation cannot count against a version again and again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderMap, HeaderName};
use kynomesh_load::{
    split::{Brake, Draw},
    trial_log::{LoggedCall, TrialLog},
};
use kynomesh_proto::daemon::{CallState, Plan, RolloutRole, TrialCalls};
use kynomesh_recent_map::RecentMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::id_hash::IdHash;

/// How many ids wait for the second send of their conversation, and for how long.
const AWAITED_IDS: usize = 16_384;
const AWAITED_TIME: Duration = Duration::from_secs(3600);

/// All workers share it.
pub(crate) struct Trial {
    /// Whether the last plan has a split. It is all that an ordinary call reads.
    is_on: AtomicBool,
    state: Mutex<State>,
    started: Instant,
}

struct State {
    percent: u32,
    header: Option<HeaderName>,
    allowance: u32,
    own_side: Side,
    draw: Draw,
    brake: Brake,
    log: TrialLog,
    /// The tasks and contexts of the conversations that have had only their first send.
    awaited: RecentMap<IdHash, ()>,
}

/// One of the two parts into which a split divides the replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    /// Those that are not on trial. With no split, that is all of them.
    Old,
    New,
}

impl Default for Trial {
    fn default() -> Self {
        let state = State {
            percent: 0,
            header: None,
            allowance: 0,
            own_side: Side::Old,
            draw: Draw::default(),
            brake: Brake::default(),
            log: TrialLog::default(),
            awaited: RecentMap::new(AWAITED_IDS, AWAITED_TIME),
        };
        Self { is_on: false.into(), state: state.into(), started: Instant::now() }
    }
}

impl Trial {
    /// A split outlasts its daemon, since nobody else could say that the version is good.
    pub(crate) fn apply_plan(&self, plan: &Plan) {
        let mut state = self.state.lock();
        let split = plan.split.clone().unwrap_or_default();
        (state.percent, state.allowance) = (split.percent, split.allowance);
        state.header = split.header.parse().ok();
        let is_on_trial = plan.split.is_some() && plan.rollout_role() == RolloutRole::OnTrial;
        state.own_side = if is_on_trial { Side::New } else { Side::Old };
        if self.is_on.swap(plan.split.is_some(), Relaxed) && plan.split.is_none() {
            state.awaited.clear();
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub(crate) fn own_side(&self) -> Side {
        if self.is_on() { self.state.lock().own_side } else { Side::Old }
    }

    /// The side that a new conversation should go to, and then the other.
    pub(crate) fn draw(&self, headers: &HeaderMap) -> [Side; 2] {
        let state = &mut *self.state.lock();
        let is_new = state.is_asked_for(headers)
            || state.draw.next(state.percent, |below| fastrand::u32(..below));
        if is_new { [Side::New, Side::Old] } else { [Side::Old, Side::New] }
    }

    /// Whether this replica may take a new conversation. If so, it is counted as taken.
    pub(crate) fn try_take(&self, headers: &HeaderMap) -> bool {
        let (state, now) = (&mut *self.state.lock(), self.started.elapsed());
        state.own_side == Side::Old
            || state.is_asked_for(headers)
            || state.brake.try_take(state.allowance, now)
    }

    /// Begins to follow a send, if it is evidence. `earlier` has the ids by which it continues a
    /// conversation, and is empty if it begins one.
    pub(super) fn begin_call(
        self: &Arc<Self>,
        headers: &HeaderMap,
        earlier: &[IdHash],
    ) -> Option<TrialCall> {
        let mut state = self.state.lock();
        let awaited = earlier.iter().filter(|id| state.awaited.remove(**id)).count();
        if awaited < earlier.len() || state.is_asked_for(headers) {
            return None;
        }
        let logged = state.log.begin(!earlier.is_empty(), self.started.elapsed())?;
        Some(TrialCall { trial: self.clone(), logged, end: Some(CallState::Failed) })
    }

    pub(crate) fn report(&self) -> TrialCalls {
        self.state.lock().log.report(self.started.elapsed())
    }
}

impl State {
    fn is_asked_for(&self, headers: &HeaderMap) -> bool {
        self.header.as_ref().is_some_and(|name| headers.contains_key(name))
    }
}

/// A send that is evidence. It runs until this is dropped.
pub(super) struct TrialCall {
    trial: Arc<Trial>,
    logged: LoggedCall,
    /// How it would count if it ended now. Nothing if that is not known.
    end: Option<CallState>,
}

impl TrialCall {
    /// Notes a task or a context that the reply has named.
    pub(super) fn note_id(&self, id: IdHash) {
        if !self.logged.is_follow_up {
            self.trial.state.lock().awaited.insert(id, ());
        }
    }

    pub(super) fn set_served(&mut self, is_served: Option<bool>) {
        self.end = is_served.map(|it| if it { CallState::Served } else { CallState::Failed });
    }
}

impl Drop for TrialCall {
    fn drop(&mut self) {
        let mut state = self.trial.state.lock();
        state.log.end(self.logged, self.end, self.trial.started.elapsed());
        // An agent that will not say how a task has ended has still accepted it.
        if self.end != Some(CallState::Failed) && !self.logged.is_follow_up {
            state.brake.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon::Split;

    use super::*;

    fn on_trial() -> Arc<Trial> {
        let split = Some(Split { percent: 0, header: "X-Canary".into(), allowance: 2 });
        let (trial, rollout_role) = (Trial::default(), RolloutRole::OnTrial.into());
        trial.apply_plan(&Plan { split, rollout_role, ..Plan::default() });
        trial.into()
    }

    #[tokio::test(start_paused = true)]
    async fn a_conversation_is_evidence_twice_and_one_from_before_the_trial_never() {
        let (trial, headers) = (on_trial(), HeaderMap::new());
        let [task, context, older] = [1, 2, 3].map(IdHash);
        let first = trial.begin_call(&headers, &[]).unwrap();
        [task, context].into_iter().for_each(|id| first.note_id(id));
        let counts = |ids: &[IdHash]| trial.begin_call(&headers, ids).is_some();
        let later = [&[task, context][..], &[context], &[task], &[older]];
        assert_eq!(later.map(counts), [true, false, false, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_header_gets_the_new_version_past_its_brake_and_is_no_evidence() {
        let (trial, plain) = (on_trial(), HeaderMap::new());
        let asking = HeaderMap::from_iter([(HeaderName::from_static("x-canary"), 1.into())]);
        assert_eq!([&plain, &asking].map(|it| trial.draw(it)[0]), [Side::Old, Side::New]);
        let taken = [&plain, &plain, &plain, &asking].map(|it| trial.try_take(it));
        assert_eq!(taken, [true, true, false, true]);
        assert!(trial.begin_call(&asking, &[]).is_none());
    }
}
