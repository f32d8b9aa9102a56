//! Commands, arguments and flags, with their variables, defaults and choices, as `--help` has them.

use super::record;
use crate::support::*;

const RECORD: &str = "commands.txt";
/// Stands for `kynomesh` itself, with no command.
const TOP: &str = "kynomesh";

/// Empty for a command that does not exist. One below another is written `rollout/status`.
fn help(command: &str) -> String {
    let path = command.split('/').filter(|it| *it != TOP);
    String::from_utf8(kynomesh(&[]).args(path).arg("--help").env_clear().output().unwrap().stdout)
        .unwrap()
}

/// Each entry of a help text on one line, with the heading that it is under.
fn entries(help: &str) -> Vec<(&str, String)> {
    let (mut heading, mut entries) = ("", Vec::<(&str, String)>::new());
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.len() - line.trim_start().len() {
            0 => heading = line,
            // A flag with no short form is indented by 6, and wrapped text by more.
            1..=6 => entries.push((heading, words)),
            _ => entries.last_mut().unwrap().1 += &format!(" {words}"),
        }
    }
    entries
}

/// The text of a note such as `[default: 0]`.
fn note<'a>(entry: &'a str, label: &str) -> Option<&'a str> {
    Some(entry.split_once(&format!("[{label}: "))?.1.split_once(']')?.0)
}

fn facts_of(command: &str) -> Vec<String> {
    let help = help(command);
    let Some(usage) = help.lines().find(|line| line.starts_with("Usage:")) else {
        return Vec::new();
    };
    let (mut facts, mut position) = (vec![command.to_owned()], 0);
    for (heading, entry) in entries(&help).into_iter().filter(|it| it.0 != "Commands:") {
        let mut words = entry.split(' ').peekable();
        let short = words.next_if(|word| word.ends_with(','));
        // A flag whose value may be left out is written `--flag[=<VALUE>]`, and is still a switch.
        let first = words.next().unwrap().split("[=").next().unwrap();
        let name = if heading == "Arguments:" {
            position += 1;
            format!("{command} argument {position}")
        } else {
            format!("{command} {first}")
        };
        let mut fact = |text: &str| facts.push(format!("{name} {text}"));
        if heading == "Arguments:" {
            fact("takes a value");
            if first.ends_with("...") {
                fact("repeats");
            }
        } else {
            let takes_value = words.peek().is_some_and(|word| word.starts_with('<'));
            fact(if takes_value { "takes a value" } else { "is a switch" });
            if usage.split(' ').all(|word| word != first) {
                fact("is optional");
            }
        }
        if let Some(short) = short {
            fact(&format!("short {}", short.trim_end_matches(',')));
        }
        if let Some(variable) = note(&entry, "env") {
            fact(&format!("variable {}", variable.trim_end_matches('=')));
        }
        // A default of several words is a description, which may be reworded.
        if let Some(default) = note(&entry, "default").filter(|it| !it.contains(' ')) {
            fact(&format!("default {default}"));
        }
        for choice in note(&entry, "possible values").into_iter().flat_map(|it| it.split(", ")) {
            fact(&format!("choice {choice}"));
        }
    }
    facts
}

fn commands_below(command: &str) -> Vec<String> {
    let help = help(command);
    let listed = entries(&help).into_iter().filter(|it| it.0 == "Commands:").map(|it| it.1);
    listed.map(|it| it.split(' ').next().unwrap().to_owned()).filter(|it| it != "help").collect()
}

#[test]
fn every_command_and_flag_is_still_there() {
    let mut commands = commands_below(TOP);
    commands.extend(commands_below("rollout").iter().map(|it| format!("rollout/{it}")));
    let facts = commands.into_iter().chain([TOP.to_owned()]).flat_map(|it| facts_of(&it));
    record::assert_kept(RECORD, facts.filter(|fact| is_in_manual(fact)));
}

/// The flags of the parts that pods and `up` start are no promise, unless the manual shows them.
fn is_in_manual(fact: &str) -> bool {
    match fact.split(' ').collect::<Vec<_>>()[..] {
        ["daemon" | "activator", _, ..] => false,
        [TOP, ..] => true,
        [_, flag, ..] if flag.starts_with("--") => record::is_in_manual(flag),
        _ => true,
    }
}
