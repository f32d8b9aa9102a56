//! Values as a terminal shows them.

pub(crate) fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0}ms", seconds * 1e3) } else { format!("{seconds:.1}s") }
}

/// Replaces control characters, so that text from a daemon cannot send escape codes to the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
