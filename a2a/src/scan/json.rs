//! Picks a few values out of streaming JSON.
//!
//! It does not validate: the agent judges the body, and its own error goes back to the caller.

use std::{borrow::Cow, mem};

use memchr::memchr2;

use crate::limits::TOKEN_BYTES;

/// How many nested objects a scan can look into.
const DEPTH: usize = 4;

/// The places in a document that a scan looks for.
pub(super) trait Field: Copy {
    /// The whole document.
    const ROOT: Self;

    /// The field under `key` in this one, if it is of interest.
    fn child(self, key: &[u8]) -> Option<Self>;

    /// Whether this is an array whose first item is of interest.
    fn is_list(self) -> bool {
        false
    }
}

pub(super) struct JsonScanner<F> {
    /// The objects of interest that are open, outermost first.
    open: [F; DEPTH],
    depth: usize,
    /// Open arrays and objects of no interest.
    skipped: usize,
    next: Role<F>,
    within: Within,
    /// The current token, when it has a role. One byte past the limit marks it as too long.
    token: Vec<u8>,
}

/// What a token is to the scan.
#[derive(Clone, Copy)]
enum Role<F> {
    Key,
    Value(F),
    Nothing,
}

#[derive(Clone, Copy)]
enum Within {
    Structure,
    String,
    Escape,
    /// A number, `true`, `false` or `null`.
    Literal,
}

impl<F: Field> Default for JsonScanner<F> {
    fn default() -> Self {
        Self {
            open: [F::ROOT; DEPTH],
            depth: 0,
            skipped: 0,
            next: Role::Value(F::ROOT),
            within: Within::Structure,
            token: Vec::new(),
        }
    }
}

impl<F: Field> JsonScanner<F> {
    /// Whether the bytes so far stop inside an object or an array.
    pub(super) fn is_mid_value(&self) -> bool {
        self.depth + self.skipped > 0
    }

    /// Calls `found` with each field of interest that is not an array or an object, as it was
    /// written. A value past the size limit is given as empty.
    pub(super) fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(F, &[u8])) {
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            match self.within {
                // Most strings lie whole in one piece and have no escape, and so need no copy.
                Within::Structure if byte == b'"' => match memchr2(b'"', b'\\', &bytes[1..]) {
                    Some(at) if bytes[at + 1] == b'"' => {
                        used = at + 2;
                        match self.next {
                            Role::Key => self.enter(Some(&bytes[1..=at])),
                            Role::Value(_) => self.take(&bytes[..used], &mut found),
                            Role::Nothing => {}
                        }
                    }
                    _ => self.begin_token(byte, Within::String),
                },
                // The same goes for literals.
                Within::Structure if is_literal(byte) => {
                    match bytes.iter().position(|it| !is_literal(*it)) {
                        Some(end) => {
                            used = end;
                            self.take(&bytes[..end], &mut found);
                        }
                        None => self.begin_token(byte, Within::Literal),
                    }
                }
                Within::Structure => self.structure(byte),
                Within::String => {
                    used = memchr2(b'"', b'\\', bytes).map_or(bytes.len(), |at| at + 1);
                    self.keep(&bytes[..used]);
                    match bytes[used - 1] {
                        b'"' => self.end_token(&mut found),
                        b'\\' => self.within = Within::Escape,
                        _ => {}
                    }
                }
                Within::Escape => {
                    self.keep(&[byte]);
                    self.within = Within::String;
                }
                Within::Literal if is_literal(byte) => self.keep(&[byte]),
                Within::Literal => {
                    self.end_token(&mut found);
                    used = 0;
                }
            }
            bytes = &bytes[used..];
        }
    }

    fn structure(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => match (byte, mem::replace(&mut self.next, Role::Nothing)) {
                (b'{', Role::Value(field)) if self.depth < DEPTH && self.skipped == 0 => {
                    self.open[self.depth] = field;
                    self.depth += 1;
                    self.next = Role::Key;
                }
                (b'[', Role::Value(field)) if field.is_list() => {
                    (self.skipped, self.next) = (self.skipped + 1, Role::Value(field))
                }
                _ => self.skipped += 1,
            },
            b'}' | b']' if self.skipped > 0 => {
                (self.skipped, self.next) = (self.skipped - 1, Role::Nothing)
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.next = Role::Nothing;
            }
            b',' if self.skipped == 0 && self.depth > 0 => self.next = Role::Key,
            _ => {}
        }
    }

    fn begin_token(&mut self, byte: u8, within: Within) {
        self.within = within;
        self.token.clear();
        self.keep(&[byte]);
    }

    fn keep(&mut self, bytes: &[u8]) {
        if !matches!(self.next, Role::Nothing) {
            let room = TOKEN_BYTES + 1 - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_token(&mut self, found: &mut impl FnMut(F, &[u8])) {
        self.within = Within::Structure;
        let token = mem::take(&mut self.token);
        self.take(&token, found);
        self.token = token;
    }

    fn take(&mut self, token: &[u8], found: &mut impl FnMut(F, &[u8])) {
        let token = if token.len() > TOKEN_BYTES { &[] } else { token };
        match mem::replace(&mut self.next, Role::Nothing) {
            Role::Key => self.enter(unquote(token).as_deref()),
            Role::Value(field) => found(field, token),
            Role::Nothing => {}
        }
    }

    /// Gives the next value the role that this key has in the current object.
    fn enter(&mut self, key: Option<&[u8]>) {
        let field = key.and_then(|key| self.open[..self.depth].last()?.child(key));
        self.next = field.map_or(Role::Nothing, Role::Value);
    }
}

fn is_literal(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

/// The text of a token that is a string.
pub(super) fn unquote(token: &[u8]) -> Option<Cow<'_, [u8]>> {
    match token {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(text.into()),
        _ => Some(serde_json::from_slice::<String>(token).ok()?.into_bytes().into()),
    }
}
