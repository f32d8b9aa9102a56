//! The journal: what outlives a replica, and who may read it.

mod endings;
mod following;
mod in_a_set;
mod keeper;
mod readers;
mod running_once;
