//! Holds back the unfinished end of a stream of server-sent events, until the rest of it comes.
//!
//! If the agent dies in the middle of an event, the caller then gets the broker's error, and not
//! half a JSON value that it would fail to parse.

use std::{pin::Pin, task::Context};

use bytes::{Bytes, BytesMut};
use tokio::time::{Sleep, sleep};

use crate::config::limits::{HELD_EVENT_BYTES, HELD_EVENT_TIME};

/// Most events arrive whole, and then it holds and allocates nothing.
#[derive(Default)]
pub(crate) struct EventBuffer(Option<Box<Held>>);

struct Held {
    bytes: BytesMut,
    timer: Pin<Box<Sleep>>,
}

impl EventBuffer {
    /// Takes the next bytes, and returns those that may go on now. `unfinished` counts the last
    /// bytes of the stream so far that are half a line or half a JSON value.
    pub(crate) fn push(&mut self, data: Bytes, unfinished: usize) -> Bytes {
        // Once the start of an event has gone on, holding back its middle helps nobody.
        let can_hold = unfinished <= (self.len() + data.len()).min(HELD_EVENT_BYTES);
        let keep = if can_hold { unfinished } else { 0 };
        if keep == 0 && self.0.is_none() {
            return data;
        }
        let start = || Held { bytes: BytesMut::new(), timer: Box::pin(sleep(HELD_EVENT_TIME)) };
        let held = self.0.get_or_insert_with(|| Box::new(start()));
        held.bytes.extend_from_slice(&data);
        let ready = held.bytes.split_to(held.bytes.len() - keep).freeze();
        if keep == 0 {
            self.0 = None;
        } else if !ready.is_empty() {
            held.timer.set(sleep(HELD_EVENT_TIME));
        }
        ready
    }

    /// How many bytes it holds.
    pub(crate) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |held| held.bytes.len())
    }

    /// Gives up the bytes that it holds, if there are any.
    pub(crate) fn take(&mut self) -> Option<Bytes> {
        self.0.take().map(|held| held.bytes.freeze())
    }

    /// The same, but only once they have waited too long. Otherwise `cx` is woken when they have.
    pub(crate) fn take_if_overdue(&mut self, cx: &mut Context<'_>) -> Option<Bytes> {
        self.0.as_mut()?.timer.as_mut().poll(cx).is_ready().then(|| self.take())?
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_unfinished_end_waits_for_its_rest_within_both_limits() {
        let (mut buffer, mut cx) = (EventBuffer::default(), Context::from_waker(Waker::noop()));
        assert_eq!(buffer.push("one|tw".into(), 2), "one|");
        assert_eq!(buffer.push("o".into(), 3), "");
        assert_eq!(buffer.push("|th".into(), 2), "two|");
        assert_eq!(buffer.take_if_overdue(&mut cx), None);
        advance(HELD_EVENT_TIME).await;
        assert_eq!(buffer.take_if_overdue(&mut cx).unwrap(), "th");
        assert_eq!(buffer.push("re".into(), 4), "re");

        assert_eq!(buffer.push(vec![0; HELD_EVENT_BYTES].into(), HELD_EVENT_BYTES), "");
        assert_eq!(buffer.push("x".into(), HELD_EVENT_BYTES + 1).len(), HELD_EVENT_BYTES + 1);
    }
}
