//! Why a field cannot be read or written, and which field it is.

use std::fmt;

use crate::limits::TRANSLATED_BYTES;

/// The most that is shown of a name which a caller or an agent has chosen.
const NAME_CHARACTERS: usize = 64;

pub(crate) type Result<T> = std::result::Result<T, FieldError>;

#[derive(Debug)]
pub(crate) struct FieldError {
    /// Such as `message.parts[0].data`. It is empty for the whole of a request or a reply.
    pub(crate) path: String,
    /// Continues a sentence that begins with the path.
    pub(crate) problem: String,
}

impl FieldError {
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self { path: String::new(), problem: problem.into() }
    }

    pub(crate) fn of(name: &str, problem: impl Into<String>) -> Self {
        Self::new(problem).in_field(name)
    }

    pub(crate) fn too_large() -> Self {
        Self::new(format!("would be over {} MiB once translated", TRANSLATED_BYTES >> 20))
    }

    /// Says in which field of the message around it the error is.
    pub(crate) fn in_field(self, name: &str) -> Self {
        self.below(format!("{name:.NAME_CHARACTERS$}"))
    }

    /// The same for an item of a list.
    pub(crate) fn in_item(self, index: usize) -> Self {
        self.below(format!("[{index}]"))
    }

    fn below(self, parent: String) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{parent}{dot}{}", self.path), ..self }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let subject = if self.path.is_empty() { "it" } else { &self.path };
        write!(f, "{subject} {}", self.problem)
    }
}
