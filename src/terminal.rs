//! Keeps text from elsewhere from controlling the terminal.

/// Replaces each control character, except for line ends and tabs.
pub(crate) fn without_escapes(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
}

/// One line of JSON. JSON itself escapes only the first 32 control characters, and a terminal obeys more.
pub(crate) fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        match character.is_control() {
            true => line += &format!("\\u{:04x}", u32::from(character)),
            false => line.push(character),
        }
    }
    Ok(line)
}

/// One word of a command that the user may paste.
pub(crate) fn quoted_for_shell(text: &str) -> String {
    format!("{text:?}").replace('$', r"\$").replace('`', r"\`").replace('!', r#""'!'""#)
}
