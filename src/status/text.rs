//! Values as a terminal shows them.

use kynomesh_operator::Tokens;

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0}ms", seconds * 1e3),
        ..600.0 => format!("{seconds:.1}s"),
        ..7200.0 => format!("{:.0}m", seconds / 60.0),
        _ => format!("{:.1}h", seconds / 3600.0),
    }
}

/// Those of the input and of the output. An agent that reports none may well have used some.
pub(crate) fn token_counts(tokens: Option<Tokens>) -> [String; 2] {
    tokens.map_or(["-"; 2].map(String::from), |it| [it.input, it.output].map(|it| it.to_string()))
}

/// Replaces control characters, so that text from a daemon cannot send escape codes to the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
