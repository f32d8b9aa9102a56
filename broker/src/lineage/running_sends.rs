//! The sends at which the agent works, and which of them has caused a call that it makes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use kynomesh_proto::{daemon::PeerSends, journal::Lineage};
use parking_lot::Mutex;

use super::headers::{MAX_SENDS, TraceContext};

/// All workers share it.
pub(crate) struct RunningSends {
    max_hops: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_id: HashMap<u64, Entry>,
    /// Each with its hops first: all sends, and those that wait for no peer.
    all: BTreeSet<(u32, u64)>,
    free: BTreeSet<(u32, u64)>,
    by_trace: BTreeSet<(u128, u64)>,
    /// By the agent that has sent them. A certificate of the set proves each name.
    from_peers: HashMap<String, PeerSends>,
}

struct Entry {
    lineage: Lineage,
    trace_id: Option<u128>,
    peer: Option<String>,
    /// How many calls to peers are open for it.
    calls: u32,
}

/// A send runs until this is dropped.
pub(crate) struct RunningSend(Arc<RunningSends>, u64);

/// A call to a peer is open until this is dropped. It has the id of its cause, if that is known.
pub(crate) struct PeerCall(Arc<RunningSends>, Option<u64>);

impl RunningSends {
    pub(crate) fn new(max_hops: u32) -> Self {
        Self { max_hops, state: Mutex::default() }
    }

    /// Whether a send from `peer` may go on. One that may not is counted.
    pub(crate) fn allows(&self, peer: &str, cause: &Lineage) -> bool {
        if cause.hops > self.max_hops {
            self.state.lock().from_peers.entry(peer.to_owned()).or_default().refused += 1;
        }
        cause.hops <= self.max_hops
    }

    /// `from_peer` has the agent that has made the send, and its cause. Returns the send's lineage too.
    pub(crate) fn begin(
        self: &Arc<Self>,
        id: u64,
        from_peer: Option<(&str, Lineage)>,
        TraceContext { trace_id, .. }: TraceContext,
    ) -> (RunningSend, Lineage) {
        let (peer, cause) = from_peer.unzip();
        let (mut lineage, state) = (cause.unwrap_or_default(), &mut *self.state.lock());
        if let Some(peer) = peer {
            let counts = state.from_peers.entry(peer.to_owned()).or_default();
            (counts.begun, counts.running) = (counts.begun + 1, counts.running + 1);
            counts.untraced += u64::from(lineage.sends.is_empty());
        }
        if lineage.sends.len() == MAX_SENDS {
            lineage.sends.remove(1);
            lineage.certain_from -= u32::from(lineage.certain_from > 1);
        }
        lineage.sends.push(id);
        state.all.insert((lineage.hops, id));
        state.free.insert((lineage.hops, id));
        state.by_trace.extend(trace_id.map(|trace_id| (trace_id, id)));
        let entry =
            Entry { lineage: lineage.clone(), trace_id, peer: peer.map(str::to_owned), calls: 0 };
        state.by_id.insert(id, entry);
        (RunningSend(self.clone(), id), lineage)
    }

    /// Returns the cause of a call that the agent makes with this context.
    pub(crate) fn call_peer(self: &Arc<Self>, context: TraceContext) -> (PeerCall, Lineage) {
        let state = &mut *self.state.lock();
        let mut cause = state.certain_cause(context).unwrap_or_else(|| state.inferred_cause());
        let id = cause.own();
        if let Some((id, entry)) = id.and_then(|id| Some((id, state.by_id.get_mut(&id)?))) {
            entry.calls += 1;
            state.free.remove(&(entry.lineage.hops, id));
        }
        cause.hops = cause.hops.saturating_add(1);
        (PeerCall(self.clone(), id), cause)
    }

    pub(crate) fn report(&self) -> HashMap<String, PeerSends> {
        self.state.lock().from_peers.clone()
    }
}

impl State {
    /// A trace's id is enough if only one send has it.
    fn certain_cause(&self, TraceContext { send, trace_id }: TraceContext) -> Option<Lineage> {
        send.or_else(|| {
            let id = only(self.by_trace.range((trace_id?, 0)..=(trace_id?, u64::MAX)))?.1;
            Some(self.by_id.get(&id)?.lineage.clone())
        })
    }

    /// A send that waits for a peer has most likely not made this call too. Of several that may have,
    /// the lowest count of hops is taken, since a guess must not refuse an innocent call.
    fn inferred_cause(&self) -> Lineage {
        let suspects = if self.free.is_empty() { &self.all } else { &self.free };
        let likely = only(suspects.iter()).and_then(|(_, id)| self.by_id.get(id));
        let sends = likely.map(|it| it.lineage.sends.clone()).unwrap_or_default();
        let hops = suspects.first().map_or(0, |(hops, _)| *hops);
        Lineage { certain_from: sends.len() as u32, sends, hops }
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

impl Drop for RunningSend {
    fn drop(&mut self) {
        let (state, id) = (&mut *self.0.state.lock(), self.1);
        let Some(Entry { lineage, trace_id, peer, .. }) = state.by_id.remove(&id) else { return };
        state.all.remove(&(lineage.hops, id));
        state.free.remove(&(lineage.hops, id));
        trace_id.inspect(|trace_id| _ = state.by_trace.remove(&(*trace_id, id)));
        if let Some(counts) = peer.and_then(|peer| state.from_peers.get_mut(&peer)) {
            counts.running -= 1;
        }
    }
}

impl Drop for PeerCall {
    fn drop(&mut self) {
        let (state, Some(id)) = (&mut *self.0.state.lock(), self.1) else { return };
        let Some(entry) = state.by_id.get_mut(&id) else { return };
        entry.calls = entry.calls.saturating_sub(1);
        if entry.calls == 0 {
            state.free.insert((entry.lineage.hops, id));
        }
    }
}
