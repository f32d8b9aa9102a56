//! Server-sent events: where they end, and how their task is doing.

use memchr::memchr2;

use super::outcome::{OutcomeScanner, ReplySummary};
use crate::operations::IdsInReply;

/// How a line of data begins. The byte-order mark is optional, so matching starts after it.
const DATA: &[u8] = "\u{feff}data:".as_bytes();
const AFTER_MARK: usize = "\u{feff}".len();

#[derive(Default)]
pub(super) struct EventScanner {
    line: Line,
    /// A line feed now would complete a CRLF, and end no line.
    after_cr: bool,
    /// Whether the current event has begun, and whether it has data.
    begun: bool,
    has_data: bool,
    unfinished_bytes: usize,
    json: OutcomeScanner,
}

#[derive(Clone, Copy)]
enum Line {
    /// So many bytes of [`DATA`] have matched.
    Name(usize),
    Data,
    Other,
}

impl Default for Line {
    fn default() -> Self {
        Self::Name(AFTER_MARK)
    }
}

impl EventScanner {
    pub(super) fn new(ids_in_reply: IdsInReply) -> Self {
        Self { json: OutcomeScanner::new(ids_in_reply), ..Self::default() }
    }

    pub(super) fn summary(&self) -> &ReplySummary {
        &self.json.summary
    }

    pub(super) fn is_internal_error(&self) -> bool {
        self.json.is_internal_error
    }

    /// Returns how many events with data ended in `bytes`. Comments, such as pings, have none.
    pub(super) fn feed(&mut self, mut bytes: &[u8]) -> u64 {
        let mut events = 0;
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            match byte {
                b'\n' if self.after_cr => {}
                b'\r' | b'\n' => events += u64::from(self.end_line()),
                _ => {
                    if !matches!(self.line, Line::Name(_)) {
                        used = memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
                    }
                    let (line, rest) = bytes.split_at(used);
                    self.extend_line(
                        line,
                        rest.starts_with(b"\n\n") || rest.starts_with(b"\r\n\r\n"),
                    );
                }
            }
            let is_finished = matches!(byte, b'\r' | b'\n') && !self.json.is_mid_value();
            self.unfinished_bytes = if is_finished { 0 } else { self.unfinished_bytes + used };
            self.after_cr = byte == b'\r';
            bytes = &bytes[used..];
        }
        events
    }

    /// The bytes since the last end of a line at which no JSON value was open.
    pub(super) fn unfinished_bytes(&self) -> usize {
        self.unfinished_bytes
    }

    /// Whether the bytes so far stop inside an event.
    pub(super) fn is_mid_event(&self) -> bool {
        self.begun
    }

    fn extend_line(&mut self, bytes: &[u8], ends_event: bool) {
        self.begun = true;
        match self.line {
            Line::Name(matched) if !DATA[matched..].starts_with(bytes) => {
                let begins_mark = matched == AFTER_MARK && DATA.starts_with(bytes);
                self.line = if begins_mark { Line::Name(1) } else { Line::Other };
            }
            Line::Name(matched) if matched + 1 < DATA.len() => self.line = Line::Name(matched + 1),
            Line::Name(_) => (self.line, self.has_data) = (Line::Data, true),
            Line::Data if ends_event => self.json.feed_last(bytes),
            Line::Data => self.json.feed(bytes),
            Line::Other => {}
        }
    }

    /// Returns whether this ended an event with data.
    fn end_line(&mut self) -> bool {
        if !matches!(std::mem::take(&mut self.line), Line::Name(AFTER_MARK)) {
            return false;
        }
        self.begun = false;
        self.json.restart();
        std::mem::take(&mut self.has_data)
    }
}
