//! The kinds of layout rule. Each returns one line for each violation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::imports::Graph;

/// The shortest import cycle through each file that is in one. Each cycle is listed once.
pub(crate) fn cycles(graph: &Graph) -> Vec<String> {
    let imports = |file: &str| graph[file].files.iter().map(String::as_str).collect();
    let mut found = BTreeSet::new();
    for file in graph.keys() {
        if let Some(mut cycle) = shortest_chain(file, file, imports) {
            cycle.pop();
            let first = (0..cycle.len()).min_by_key(|at| cycle[*at]).unwrap_or(0);
            cycle.rotate_left(first);
            found.insert(format!("{} -> {}", cycle.join(" -> "), cycle[0]));
        }
    }
    found.into_iter().collect()
}

/// Imports of a top-level module that comes later in `order`, and modules that `order` leaves out.
pub(crate) fn against_order(graph: &Graph, order: &[&str]) -> Vec<String> {
    // The crate's root comes last: it may import anything, and nothing may import from it.
    let rank = |file: &str| {
        let module = file.split(['/', '.']).next();
        order.iter().chain(&["lib"]).position(|name| Some(*name) == module)
    };
    let mut found = Vec::new();
    for (file, imports) in graph {
        if rank(file).is_none() {
            found.push(format!("{file} is in none of {order:?}"));
            continue;
        }
        let later = imports.files.iter().filter(|other| rank(other) > rank(file));
        found.extend(later.map(|other| format!("{file} imports {other}")));
    }
    found
}

/// Imports of one file in `folder` by another.
pub(crate) fn imports_within(graph: &Graph, folder: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (file, imports) in graph.iter().filter(|(file, _)| file.starts_with(folder)) {
        let inside = imports.files.iter().filter(|other| other.starts_with(folder));
        found.extend(inside.map(|other| format!("{file} imports {other}")));
    }
    found
}

/// Uses in `folder` of anything under `banned`, which are crates or paths such as `std::fs`.
pub(crate) fn banned_paths(graph: &Graph, folder: &str, banned: &[&str]) -> Vec<String> {
    let is_banned = |path: &&String| {
        banned.iter().any(|it| format!("{path}::").starts_with(&format!("{it}::")))
    };
    let mut found = Vec::new();
    for (file, imports) in graph.iter().filter(|(file, _)| file.starts_with(folder)) {
        let paths = imports.external.iter().filter(is_banned);
        found.extend(paths.map(|path| format!("{file} uses {path}")));
    }
    found
}

/// Chains from `package` to a `banned` crate. `direct` are its own dependencies, and the text of
/// `Cargo.lock` gives theirs.
pub(crate) fn banned_dependencies(
    package: &str,
    direct: &[&str],
    lock: &str,
    banned: &[&str],
) -> Vec<String> {
    // All versions of a crate count as one.
    let mut dependencies = BTreeMap::<&str, Vec<&str>>::new();
    let mut current = "";
    for line in lock.lines() {
        if let Some(name) = line.strip_prefix("name = ") {
            current = name.trim_matches('"');
        } else if let Some(entry) = line.strip_prefix(" \"") {
            dependencies.entry(current).or_default().extend(entry.split([' ', '"']).next());
        }
    }
    // The lock file's own list for the package includes its dev-dependencies.
    dependencies.insert(package, direct.to_vec());
    let next = |name: &str| dependencies.get(name).cloned().unwrap_or_default();
    let chains = banned.iter().filter_map(|name| shortest_chain(package, name, next));
    chains.map(|chain| chain.join(" -> ")).collect()
}

/// A breadth-first search for a chain of at least one step.
fn shortest_chain<'a>(
    from: &'a str,
    to: &str,
    next: impl Fn(&str) -> Vec<&'a str>,
) -> Option<Vec<&'a str>> {
    let (mut chains, mut seen) = (VecDeque::from([vec![from]]), BTreeSet::new());
    while let Some(chain) = chains.pop_front() {
        for step in next(chain.last()?).into_iter().filter(|step| seen.insert(*step)) {
            let longer = [&chain[..], &[step]].concat();
            if step == to {
                return Some(longer);
            }
            chains.push_back(longer);
        }
    }
    None
}
