//! The order of the calls that wait for a slot. It is a pure function of what has joined and left.
//!
//! The next call is the oldest of the caller who holds the fewest slots. Callers who hold equally
//! many take turns, so that a long line of old calls does not keep a newcomer waiting.

use std::collections::{BTreeSet, HashMap, VecDeque};

use tokio::time::Instant;

use super::applicant::CallerKey;

/// Names one waiting call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) caller: CallerKey,
    since: Instant,
    number: u64,
}

/// Each table has an entry only for a caller that holds a slot or waits, so the cap and the
/// queue's length bound them. `W` is what stands for a waiting call.
pub(super) struct FairQueue<W> {
    held: HashMap<CallerKey, u32>,
    /// The slots that each caller holds at other brokers.
    held_elsewhere: HashMap<u64, u32>,
    lines: HashMap<CallerKey, Line<W>>,
    /// The callers that wait, by their slots and by their number of waiting calls.
    by_slots: BTreeSet<Rank>,
    by_length: BTreeSet<Rank>,
    length: usize,
    /// Numbers both places and turns.
    counter: u64,
}

/// A count, the caller's turn, and the caller.
type Rank = (usize, u64, CallerKey);

/// One caller's waiting calls, oldest first.
struct Line<W> {
    calls: VecDeque<(Place, W)>,
    /// From when the line formed, or was last served.
    turn: u64,
    /// Its caller's slots, as `by_slots` has them.
    slots: usize,
}

impl<W> Default for FairQueue<W> {
    fn default() -> Self {
        Self {
            held: HashMap::new(),
            held_elsewhere: HashMap::new(),
            lines: HashMap::new(),
            by_slots: BTreeSet::new(),
            by_length: BTreeSet::new(),
            length: 0,
            counter: 0,
        }
    }
}

impl<W> FairQueue<W> {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// The slots that a caller holds, here and at other brokers.
    pub(super) fn slots_of(&self, caller: CallerKey) -> usize {
        let counts = [self.held.get(&caller), self.held_elsewhere.get(&caller.0)];
        counts.into_iter().flatten().map(|count| *count as usize).sum()
    }

    pub(super) fn held_here(&self) -> impl Iterator<Item = (u64, u32)> {
        self.held.iter().map(|(caller, count)| (caller.0, *count))
    }

    /// The waiting calls that could run at once, if each caller may hold `limit` slots.
    pub(super) fn runnable(&self, limit: usize) -> usize {
        self.lines.values().map(|it| it.calls.len().min(limit.saturating_sub(it.slots))).sum()
    }

    pub(super) fn count_taken(&mut self, caller: CallerKey) {
        if caller != CallerKey::NOBODY {
            *self.held.entry(caller).or_default() += 1;
            self.rank_again(caller);
        }
    }

    pub(super) fn count_released(&mut self, caller: CallerKey) {
        match self.held.get_mut(&caller) {
            Some(1) => _ = self.held.remove(&caller),
            Some(count) => *count -= 1,
            None => return,
        }
        self.rank_again(caller);
    }

    pub(super) fn set_held_elsewhere(&mut self, held: HashMap<u64, u32>) {
        let changed: Vec<_> = self.held_elsewhere.keys().chain(held.keys()).copied().collect();
        self.held_elsewhere = held;
        changed.into_iter().for_each(|caller| self.rank_again(CallerKey(caller)));
    }

    pub(super) fn push(&mut self, caller: CallerKey, since: Instant, call: W) -> Place {
        self.counter += 1;
        let place = Place { caller, since, number: self.counter };
        self.edit_line(caller, |line| {
            line.calls.insert(line.calls.partition_point(|it| it.0 < place), (place, call));
        });
        place
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<W> {
        let line = self.lines.get(&place.caller)?;
        let at = line.calls.binary_search_by_key(&place, |it| it.0).ok()?;
        self.edit_line(place.caller, |line| Some(line.calls.remove(at)?.1))
    }

    /// The call to serve next, of those whose caller holds fewer than `limit` slots.
    pub(super) fn pop_next(&mut self, limit: usize) -> Option<(Place, W)> {
        let (.., caller) = *self.by_slots.first().filter(|(slots, ..)| *slots < limit)?;
        self.counter += 1;
        let turn = self.counter;
        self.edit_line(caller, |line| {
            line.turn = turn;
            line.calls.pop_front()
        })
    }

    /// The call to refuse when too many wait: the newest of the caller who has the most waiting.
    /// Among equals that is `newcomer`, so that no call loses its place for no gain.
    pub(super) fn pop_surplus(&mut self, newcomer: CallerKey) -> Option<(Place, W)> {
        let (most, _, longest) = *self.by_length.last()?;
        let is_equal = self.lines.get(&newcomer).is_some_and(|it| it.calls.len() == most);
        self.edit_line(if is_equal { newcomer } else { longest }, |line| line.calls.pop_back())
    }

    fn rank_again(&mut self, caller: CallerKey) {
        if self.lines.contains_key(&caller) {
            self.edit_line(caller, |_| ());
        }
    }

    /// Every change to a line goes through here, which keeps the rankings and the length right.
    fn edit_line<T>(&mut self, caller: CallerKey, edit: impl FnOnce(&mut Line<W>) -> T) -> T {
        let new = || Line { calls: VecDeque::new(), turn: self.counter, slots: 0 };
        let mut line = self.lines.remove(&caller).unwrap_or_else(new);
        self.by_slots.remove(&(line.slots, line.turn, caller));
        self.by_length.remove(&(line.calls.len(), line.turn, caller));
        self.length -= line.calls.len();
        let result = edit(&mut line);
        self.length += line.calls.len();
        if !line.calls.is_empty() {
            line.slots = self.slots_of(caller);
            self.by_slots.insert((line.slots, line.turn, caller));
            self.by_length.insert((line.calls.len(), line.turn, caller));
            self.lines.insert(caller, line);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::{iter, time::Duration};

    use super::*;

    /// Each word is a call, and its first letter is its caller.
    fn queue_of(calls: &'static str) -> FairQueue<&'static str> {
        let (mut queue, now) = (FairQueue::default(), Instant::now());
        calls.split(' ').for_each(|call| _ = queue.push(key(call), now, call));
        queue
    }

    fn key(call: &str) -> CallerKey {
        CallerKey(call.as_bytes()[0].into())
    }

    fn order(queue: &mut FairQueue<&str>, limit: usize) -> String {
        iter::from_fn(|| Some(queue.pop_next(limit)?.1)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn callers_who_hold_equally_many_take_turns() {
        assert_eq!(order(&mut queue_of("a1 a2 a3 b1 c1 b2"), 9), "a1 b1 c1 a2 b2 a3");
    }

    #[test]
    fn the_caller_who_holds_the_fewest_here_and_elsewhere_is_next() {
        let mut queue = queue_of("a1 b1 c1");
        queue.count_taken(key("a"));
        queue.set_held_elsewhere([(key("b").0, 2)].into());
        assert_eq!((queue.runnable(2), order(&mut queue, 2)), (2, "c1 a1".to_owned()));
        queue.set_held_elsewhere(HashMap::new());
        assert_eq!(order(&mut queue, 2), "b1");
    }

    #[test]
    fn a_call_that_has_waited_elsewhere_keeps_its_age() {
        let mut queue = queue_of("a2");
        queue.push(key("a"), Instant::now() - Duration::from_secs(1), "a1");
        assert_eq!(order(&mut queue, 9), "a1 a2");
    }

    #[test]
    fn the_surplus_is_the_newest_call_of_the_longest_line() {
        let mut queue = queue_of("a1 a2 a3 b1 b2");
        let surplus = ["b", "a", "a"].map(|newcomer| queue.pop_surplus(key(newcomer)).unwrap().1);
        assert_eq!(surplus, ["a3", "a2", "b2"]);
    }

    #[test]
    fn nothing_is_kept_of_a_caller_that_has_gone() {
        let mut queue = FairQueue::default();
        let place = queue.push(key("a"), Instant::now(), ());
        queue.count_taken(key("a"));
        assert_eq!([queue.remove(place), queue.remove(place)], [Some(()), None]);
        queue.count_released(key("a"));
        let FairQueue { held, lines, by_slots, by_length, length, .. } = &queue;
        assert_eq!([held.len(), lines.len(), by_slots.len(), by_length.len(), *length], [0; 5]);
    }
}
