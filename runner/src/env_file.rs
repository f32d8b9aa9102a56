//! Reads an env file.
//!
//! A value is taken as it is written, as kubectl takes it. The dotenv libraries expand `$` and drop
//! inner quotes, which silently changes passwords and JSON.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use kynomesh_os::file::read_text;
use tracing::warn;

const MAX_KIB: u64 = 1024;

pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = read_text(path, MAX_KIB)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (variables, references) = parse(&text)?;
    for line in references {
        warn!(
            "line {line} of {} has ${{…}}, which is not expanded, as kubectl would not; write the value out, or put it in single quotes",
            path.display()
        );
    }
    Ok(variables)
}

/// Also returns the lines that seem to refer to a variable. An error names its line and does not quote it.
fn parse(text: &str) -> Result<(BTreeMap<String, String>, Vec<usize>)> {
    let (mut references, mut line, mut counted) = (Vec::new(), 1, 0);
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = first_line(rest).1.trim_start();
            continue;
        }
        let at = text.len() - rest.len();
        (line, counted) = (line + text[counted..at].matches('\n').count(), at);
        let (name, value, after) = variable(rest).with_context(|| {
            format!("line {line} cannot be read; write NAME=value, and close any quote")
        })?;
        let is_literal =
            rest.split_once('=').is_some_and(|(_, it)| it.trim_start().starts_with('\''));
        if !is_literal && value.split_once("${").is_some_and(|(_, it)| it.contains('}')) {
            references.push(line);
        }
        variables.insert(name.to_owned(), value);
        rest = after.trim_start();
    }
    Ok((variables, references))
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
            let (read, _) = parse(&format!("# first\nexport A={written}\n\nB = last")).unwrap();
            assert_eq!([&read["A"], &read["B"]], [value, "last"]);
        }
    }

    #[test]
    fn a_line_that_seems_to_refer_to_a_variable_is_found() {
        let text = "# ${A}\nA=$2b$12\n\nB=postgres://${A}/app\nC='${A}'\nD=\"a\n${A:-b}\"\nE=${A}";
        assert_eq!(parse(text).unwrap().1, [4, 6, 8]);
    }
}
