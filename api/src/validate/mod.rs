//! Validation rules for objects that already match their schema.

mod agent;
mod cluster;
mod configuration;
mod journal;
mod pod;
mod rules;
mod security;
mod set;
mod text;
mod update_strategy;

use std::{collections::HashSet, fmt};

/// The most agents in one set. The API server needs a bound to estimate the cost of CEL rules.
pub(crate) const MAX_AGENTS: usize = 100;

/// A fault or a warning about one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Such as `spec.agents[0].name`. Empty for the whole document.
    pub path: String,
    /// What is wrong, and what to do.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.path {
            "" => write!(f, "{}", self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

/// The result of validating one object.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Errors. Each keeps the object from running.
    pub faults: Vec<Finding>,
    /// Fields that are accepted, but have less effect than they suggest.
    pub warnings: Vec<Finding>,
}

impl Findings {
    /// Records a fault.
    pub fn fault(&mut self, path: &str, message: impl Into<String>) {
        self.faults.push(Finding { path: path.to_owned(), message: message.into() });
    }

    /// Records a warning.
    pub fn warn(&mut self, path: &str, message: impl Into<String>) {
        self.warnings.push(Finding { path: path.to_owned(), message: message.into() });
    }

    /// Adds `more`, except faults in fields that already have one. Such a field holds a
    /// placeholder, so a second fault would be misleading.
    pub(crate) fn add_unless_covered(&mut self, mut more: Self) {
        let faulty: HashSet<_> = self.faults.iter().map(|old| old.path.as_str()).collect();
        more.faults.retain(|Finding { path, .. }| {
            let parents = path.match_indices(['.', '[']).map(|(end, _)| &path[..end]);
            !parents.chain([path.as_str()]).any(|path| faulty.contains(path))
        });
        self.faults.extend(more.faults);
        self.warnings.extend(more.warnings);
    }

    /// Records the fault of a value that breaks `rule`.
    fn check(&mut self, path: &str, value: Option<&String>, rule: fn(&str) -> Option<String>) {
        if let Some(message) = value.and_then(|value| rule(value)) {
            self.fault(path, message);
        }
    }

    fn check_one_of(&mut self, path: &str, value: Option<&String>, choices: &[&str]) {
        if let Some(value) = value.filter(|value| !choices.contains(&value.as_str())) {
            self.fault(path, format!("is {value:?}; write {}", choices.join(" or ")));
        }
    }
}

/// The items of an optional list, each with its path.
fn items<'a, T>(path: &str, list: &'a Option<Vec<T>>) -> Vec<(String, &'a T)> {
    list.iter().flatten().enumerate().map(|(at, item)| (format!("{path}[{at}]"), item)).collect()
}
