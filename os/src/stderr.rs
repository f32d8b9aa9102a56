//! Standard error, for a process that must never wait for its reader.
//!
//! Lines go into a queue, which a thread writes out. A full queue drops its oldest lines, so the
//! last ones before an exit are always kept.

use std::{
    cell::Cell,
    collections::VecDeque,
    io::{self, Write},
    sync::OnceLock,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tracing::warn;

const QUEUE_BYTES: usize = 4 << 20;
/// Waiting lines are written together, up to about this much.
const WRITE_BYTES: usize = 16 << 10;
/// How long an exit waits for a reader that takes nothing.
const STALL_TIME: Duration = Duration::from_secs(5);

static OUTPUT: OnceLock<Output> = OnceLock::new();

thread_local! {
    /// The writer's own warning goes where the lines are missing, and not to the end of the queue.
    static IS_WRITER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Output {
    queue: Mutex<Queue>,
    has_lines: Condvar,
    has_written: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    dropped: u64,
    is_writing: bool,
}

/// Each write has to be whole lines. Without a [`Queueing`] it is plain standard error.
#[derive(Clone, Copy, Debug)]
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        match OUTPUT.get().filter(|_| !IS_WRITER.get()) {
            Some(output) => {
                output.queue.lock().push(lines.to_vec());
                output.has_lines.notify_one();
            }
            None => io::stderr().write_all(lines)?,
        }
        Ok(lines.len())
    }

    /// One write for all of `writeln!`, so that no line is dropped in part.
    fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(text.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keep it until the process exits. Dropping it waits for the queue to be written.
#[derive(Debug)]
pub struct Queueing(());

impl Queueing {
    /// From now on [`Stderr`] never waits. Returns nothing if no thread can be started.
    pub fn start() -> Option<Self> {
        thread::Builder::new().name("stderr".into()).spawn(|| OUTPUT.wait().write_out()).ok()?;
        OUTPUT.set(Output::default()).ok().map(Self)
    }
}

impl Drop for Queueing {
    fn drop(&mut self) {
        let output = OUTPUT.wait();
        let mut queue = output.queue.lock();
        while (queue.is_writing || !queue.lines.is_empty())
            && !output.has_written.wait_for(&mut queue, STALL_TIME).timed_out()
        {}
    }
}

/// How many lines have been dropped, because nobody read them in time.
pub fn dropped_lines() -> u64 {
    OUTPUT.get().map_or(0, |output| output.queue.lock().dropped)
}

impl Output {
    fn write_out(&self) {
        IS_WRITER.set(true);
        let mut reported = 0;
        loop {
            let mut queue = self.queue.lock();
            queue.is_writing = false;
            self.has_written.notify_all();
            self.has_lines.wait_while(&mut queue, |it| it.lines.is_empty());
            queue.is_writing = true;
            let (batch, dropped) = (queue.take_batch(), queue.dropped);
            drop(queue);
            if let lines @ 1.. = dropped - std::mem::replace(&mut reported, dropped) {
                warn!(lines, "dropped lines of this log, because nobody read them in time");
            }
            if io::stderr().write_all(&batch.concat()).is_err() {
                self.queue.lock().dropped += batch.len() as u64;
            }
        }
    }
}

impl Queue {
    fn push(&mut self, line: Vec<u8>) {
        while self.bytes + cost_of(&line) > QUEUE_BYTES && self.pop().is_some() {
            self.dropped += 1;
        }
        self.bytes += cost_of(&line);
        self.lines.push_back(line);
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        self.lines.pop_front().inspect(|line| self.bytes -= cost_of(line))
    }

    fn take_batch(&mut self) -> Vec<Vec<u8>> {
        let rest = self.bytes.saturating_sub(WRITE_BYTES);
        std::iter::from_fn(|| (self.bytes > rest).then(|| self.pop())?).collect()
    }
}

fn cost_of(line: &[u8]) -> usize {
    line.len() + size_of::<Vec<u8>>()
}
