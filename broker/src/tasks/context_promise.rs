//! This broker's promise that the arbiter knows of each of its contexts. `kynomesh_load::arbiter`
//! has the rules.
//!
//! An agent makes a context of its own for a send that names none, and the arbiter would hear of
//! that too late. So such a send waits until no promise binds, and none is made while they come.

use std::time::Duration;

use kynomesh_load::{arbiter::PROMISE_TIME, context_filter::ContextFilter};
use kynomesh_proto::daemon::{Plan, Promise};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// After the agent has made a context, no promise is made for so long.
const PAUSE: Duration = Duration::from_secs(30);

/// All workers share it.
#[derive(Default)]
pub(crate) struct ContextPromise {
    state: Mutex<State>,
    released: Notify,
    /// A report should go at once.
    pub(crate) withdrawn: Notify,
}

#[derive(Default)]
struct State {
    made: Option<Made>,
    /// The sends for which the agent may yet make a context.
    unnamed_sends: usize,
    paused_until: Option<Instant>,
    /// These two are of the last plan.
    is_wanted: bool,
    seen_plan: u64,
}

struct Made {
    /// The number of the report that had its filter.
    id: u64,
    binds_until: Instant,
    /// How many more claims its filter takes.
    room: usize,
    standing: Standing,
}

#[derive(PartialEq)]
enum Standing {
    Renewed,
    /// It binds until a plan shows that the arbiter has dropped it, or its time is over.
    Withdrawn,
    /// The stream to its arbiter has broken. A later plan may be another daemon's, and shows nothing.
    CutOff,
}

impl State {
    fn binding(&mut self) -> Option<&mut Made> {
        self.made.take_if(|it| it.binds_until <= Instant::now());
        self.made.as_mut()
    }
}

impl ContextPromise {
    /// What the report of this number says. `contexts` gives all that the broker claims or has.
    pub(crate) fn for_report(
        &self,
        number: u64,
        contexts: impl FnOnce() -> Vec<u64>,
    ) -> Option<Promise> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let is_paused = state.unnamed_sends > 0 || state.paused_until.is_some_and(|it| now < it);
        let (seen_plan, binds_until) = (state.seen_plan, now + PROMISE_TIME);
        if is_paused || !state.is_wanted {
            return None;
        }
        match state.binding() {
            Some(made) if made.standing != Standing::Renewed => return None,
            Some(made) if made.room > 0 => {
                made.binds_until = binds_until;
                return Some(Promise { id: made.id, filter: Vec::new(), seen_plan });
            }
            _ => {}
        }
        // It binds before the contexts are read, so a claim is either among them or made under it.
        let standing = Standing::Renewed;
        state.made = Some(Made { id: number, binds_until, room: usize::MAX, standing });
        drop(state);
        let contexts = contexts();
        let filter = ContextFilter::of(&contexts);
        if let Some(made) = &mut self.state.lock().made {
            made.room = filter.capacity().saturating_sub(contexts.len());
        }
        Some(Promise { id: number, filter: filter.into_bytes(), seen_plan })
    }

    /// Call it once the plan's siblings are known to all workers.
    pub(crate) fn apply_plan(&self, plan: &Plan) {
        let mut state = self.state.lock();
        (state.is_wanted, state.seen_plan) = (plan.wants_promises, plan.answers);
        let is_dropped = |made: &mut Made| {
            made.standing != Standing::CutOff && plan.answers >= made.id && plan.promise == 0
        };
        if state.made.take_if(is_dropped).is_some() {
            self.released.notify_waiters();
        }
    }

    /// Call it when the stream of plans has ended.
    pub(crate) fn note_cut_off(&self) {
        let mut state = self.state.lock();
        state.is_wanted = false;
        if let Some(made) = &mut state.made {
            made.standing = Standing::CutOff;
        }
    }

    /// Returns the id of the promise that binds, in whose filter the arbiter has to record `claims`.
    pub(crate) fn begin_claims(&self, claims: usize) -> Option<u64> {
        let mut state = self.state.lock();
        let made = state.binding()?;
        made.room = made.room.saturating_sub(claims);
        Some(made.id)
    }

    /// Withdraws the promise, and makes none for a while. Returns whether it still binds.
    pub(crate) fn pause(&self) -> bool {
        let mut state = self.state.lock();
        state.paused_until = Some(Instant::now() + PAUSE);
        self.withdraw_in(&mut state)
    }

    /// Call it when the arbiter does not answer, so that claims can be settled without it.
    pub(crate) fn withdraw(&self) {
        self.withdraw_in(&mut self.state.lock());
    }

    fn withdraw_in(&self, state: &mut State) -> bool {
        let Some(made) = state.binding() else { return false };
        if made.standing == Standing::Renewed {
            made.standing = Standing::Withdrawn;
            self.withdrawn.notify_one();
        }
        true
    }

    /// Whether the arbiter has yet to hear that it is withdrawn, or to say that it has.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.state.lock().binding().is_some_and(|it| it.standing == Standing::Withdrawn)
    }

    /// The same as [`Self::pause`], and returns when no promise binds.
    pub(crate) async fn pause_and_wait(&self) {
        loop {
            let released = self.released.notified();
            self.pause();
            let Some(end) = self.state.lock().binding().map(|it| it.binds_until) else { return };
            let _ = timeout_at(end, released).await;
        }
    }

    /// No promise is made from this until [`Self::end_unnamed_send`].
    pub(crate) fn begin_unnamed_send(&self) {
        self.state.lock().unnamed_sends += 1;
    }

    /// Call it once the send's context is in the table, or the send has ended with none.
    pub(crate) fn end_unnamed_send(&self) {
        self.state.lock().unnamed_sends -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn none_is_made_while_the_agent_may_yet_make_a_context() {
        let promise = ContextPromise::default();
        promise.apply_plan(&Plan { wants_promises: true, ..Plan::default() });
        promise.pause_and_wait().await;
        promise.begin_unnamed_send();
        tokio::time::sleep(2 * PAUSE).await;
        assert!(promise.for_report(1, Vec::new).is_none());
        promise.end_unnamed_send();
        assert!(promise.for_report(2, Vec::new).is_some());
    }
}
