//! A child's output: printed under its name, with the last lines kept for the report of a crash.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    sync::Arc,
};

use anstream::adapter::strip_str;
use kynomesh_os::stderr::Stderr;
use parking_lot::Mutex;

/// Longer lines are printed in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
const KEPT_LINES: usize = 50;
const KEPT_LINE_BYTES: usize = 1000;

/// The end of one run's output.
#[derive(Clone, Default)]
pub(crate) struct LastLines(Arc<Mutex<VecDeque<Vec<u8>>>>);

impl LastLines {
    pub(crate) fn push(&self, line: &[u8]) {
        let line = line.trim_ascii_end();
        let kept = match line.split_at_checked(KEPT_LINE_BYTES) {
            Some((start, [_, ..])) => [start, "…".as_bytes()].concat(),
            _ => line.to_vec(),
        };
        let mut lines = self.0.lock();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(kept);
    }

    /// Oldest first, with no colours and no control characters but tabs.
    pub(crate) fn as_text(&self) -> Vec<String> {
        let plain = |line: &Vec<u8>| {
            let text = strip_str(&String::from_utf8_lossy(line)).to_string();
            text.replace(|c: char| c.is_control() && c != '\t', " ")
        };
        self.0.lock().iter().map(plain).collect()
    }
}

/// Prints each line with a prefix. It keeps reading even if printing fails, or the child would
/// block.
pub(crate) fn print(output: impl Read, prefix: &str, last_lines: &LastLines) {
    let mut output = BufReader::new(output);
    let mut line = prefix.as_bytes().to_vec();
    while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        last_lines.push(&line[prefix.len()..]);
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        let _ = Stderr.write_all(&line);
        line.truncate(prefix.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<String> {
        let last = LastLines::default();
        lines.into_iter().for_each(|line| last.push(line.as_ref()));
        last.as_text()
    }

    #[test]
    fn only_the_last_lines_and_the_start_of_each_are_kept() {
        let lines = kept((0..1000).map(|number| format!("{number}\n")));
        assert_eq!((lines.len(), &*lines[0], &*lines[49]), (50, "950", "999"));
        assert_eq!(kept(["a".repeat(1000)]), ["a".repeat(1000)]);
        assert_eq!(kept(["€".repeat(5000)]), ["€".repeat(333) + "\u{fffd}…"]);
    }

    #[test]
    fn nothing_that_is_kept_controls_a_terminal() {
        let lines = kept([
            &b"\x1b[1;31mError\x1b[0m:\tx\r\n"[..],
            b"\x1b]0;title\x07a\rb\xff",
            "a\u{9b}2J".as_bytes(),
        ]);
        assert_eq!(lines, ["Error:\tx", "a b\u{fffd}", "a 2J"]);
    }
}
