//! Orders the tasks of one request, each under the one that has caused it.

use std::collections::HashMap;

use kynomesh_proto::journal;
use serde::Serialize;

use crate::summary::TaskSummary;

/// A task in a tree. Its parent is the nearest earlier row of a lower depth.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TreeRow {
    /// Zero for a task whose cause has no record.
    pub depth: usize,
    /// Whether its parent is only likely, since an agent has passed on no trace context.
    pub is_inferred: bool,
    /// The task.
    #[serde(flatten)]
    pub task: TaskSummary,
}

/// Depth first, and siblings in the order of their start.
pub(crate) fn rows(mut tasks: Vec<journal::TaskSummary>) -> Vec<TreeRow> {
    tasks.sort_by_key(|it| it.began_micros);
    let sends = tasks
        .iter()
        .enumerate()
        .flat_map(|(at, task)| task.sends.iter().filter_map(move |send| Some((send.own()?, at))));
    let task_of: HashMap<_, _> = sends.collect();
    // A send that was answered with a message has no task, and a blocking one has none until it ends.
    let parent_of = |task: &journal::TaskSummary| {
        let first = task.sends.first()?;
        let mut ancestors = first.ancestors().iter().enumerate().rev();
        ancestors
            .find_map(|(at, send)| Some((*task_of.get(send)?, at < first.certain_from as usize)))
    };
    let parents: Vec<_> = tasks.iter().map(parent_of).collect();
    let mut children = vec![Vec::new(); tasks.len()];
    for (child, (parent, _)) in parents.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?)))
    {
        children[parent].push(child);
    }
    // An agent could forge a cycle, which has no root. So every task is tried as one at the end.
    let roots = (0..tasks.len()).filter(|at| parents[*at].is_none()).chain(0..tasks.len());
    let mut next: Vec<_> = roots.rev().map(|at| (at, 0)).collect();
    let (mut rows, mut is_listed) = (Vec::new(), vec![false; tasks.len()]);
    while let Some((at, depth)) = next.pop() {
        if !std::mem::replace(&mut is_listed[at], true) {
            let is_inferred = parents[at].is_some_and(|(_, is_inferred)| is_inferred);
            rows.push(TreeRow { depth, is_inferred, task: (&tasks[at]).into() });
            next.extend(children[at].iter().rev().map(|child| (*child, depth + 1)));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its name, and for each of its sends the path and where that becomes certain.
    type Task<'a> = (&'a str, &'a [(&'a [u64], u32)]);

    fn drawn(tasks: &[Task]) -> Vec<String> {
        let task = |(id, sends): &Task| journal::TaskSummary {
            id: id.to_string().into(),
            began_micros: sends[0].0.last().copied().unwrap() as i64,
            sends: Vec::from_iter(sends.iter().map(|(path, certain_from)| journal::Lineage {
                sends: path.to_vec(),
                certain_from: *certain_from,
                hops: 0,
            })),
            ..Default::default()
        };
        let draw = |it: TreeRow| {
            format!(
                "{}{}{}",
                " ".repeat(it.depth),
                it.task.id,
                ["", "?"][usize::from(it.is_inferred)]
            )
        };
        rows(tasks.iter().map(task).collect()).into_iter().map(draw).collect()
    }

    #[test]
    fn each_task_stands_under_its_nearest_recorded_cause() {
        let tree = drawn(&[
            ("past a message", &[(&[1, 3, 4, 5], 1)]),
            ("of the follow-up", &[(&[7, 8], 0)]),
            ("likely", &[(&[1, 3], 1)]),
            ("first", &[(&[1, 2], 0)]),
            ("root", &[(&[1], 0), (&[7], 0)]),
        ]);
        assert_eq!(tree, ["root", " first", " likely?", "  past a message", " of the follow-up"]);
    }

    #[test]
    fn a_forged_cycle_hides_no_task() {
        assert_eq!(drawn(&[("a", &[(&[2, 1], 0)]), ("b", &[(&[1, 2], 0)])]), ["a", " b"]);
    }
}
