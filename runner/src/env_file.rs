//! Reads an env file.
//!
//! A value is taken as it is written, as kubectl takes it. The dotenv libraries expand `$` and drop
//! inner quotes, which silently changes passwords and JSON.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use kynomesh_os::file::read_text;

const MAX_KIB: u64 = 1024;

pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = read_text(path, MAX_KIB)?;
    parse(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// An error names its line and does not quote it.
fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = first_line(rest).1.trim_start();
            continue;
        }
        let (name, value, after) = variable(rest).with_context(|| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            format!("line {line} cannot be read; write NAME=value, and close any quote")
        })?;
        variables.insert(name.to_owned(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The first variable's name and value, and the text after its last line.
fn variable(text: &str) -> Option<(&str, String, &str)> {
    let (name, rest) = text.strip_prefix("export ").unwrap_or(text).split_once('=')?;
    let name = Some(name.trim_matches([' ', '\t']))
        .filter(|it| !it.is_empty() && !it.contains(char::is_whitespace))?;
    let mut characters = rest.trim_start_matches([' ', '\t']).chars();
    let Some(quote @ ('"' | '\'')) = characters.next() else {
        let (line, after) = first_line(rest);
        return Some((name, line.split(" #").next()?.trim().to_owned(), after));
    };
    let mut value = String::new();
    loop {
        match characters.next()? {
            end if end == quote => break,
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    let (tail, after) = first_line(characters.as_str());
    matches!(tail.trim().chars().next(), None | Some('#')).then_some((name, value, after))
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_as_it_is_written() {
        for (written, value) in [
            ("$2b$12$word", "$2b$12$word"),
            (r#"{"a":"b=c"}"#, r#"{"a":"b=c"}"#),
            (" My App#1 # a comment", "My App#1"),
            (" # a comment", ""),
            (r"'a\n #b' # a comment", r"a\n #b"),
            ("\"$HOME \\\"a\\\"\\n\\d\nb\"", "$HOME \"a\"\n\\d\nb"),
        ] {
            let read = parse(&format!("# first\nexport A={written}\n\nB = last")).unwrap();
            assert_eq!([&read["A"], &read["B"]], [value, "last"]);
        }
    }
}
