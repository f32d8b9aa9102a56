//! Keeps text from elsewhere from controlling the terminal.

/// Replaces each control character, except for line ends and tabs.
pub(crate) fn without_escapes(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
}
