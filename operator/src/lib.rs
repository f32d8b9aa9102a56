//! A set's tasks, as the person who operates it sees them: in `kynomesh tasks` and in the dashboard.
//!
//! `client` asks the journal. `filter` is what can be asked for, `summary` the form of the answers,
//! and `tree` orders the tasks of one request by what has caused each.

mod client;
mod filter;
mod summary;
mod tree;

pub use self::{
    client::{Erased, Operator, OperatorError, Page, TaskDetails},
    filter::{Filter, parse_caller, parse_states, parse_time},
    summary::{TaskSummary, Tokens},
    tree::TreeRow,
};
