//! What the daemon tells the set's journal, and what it knows of it.

mod replicas;
pub(crate) mod summary;
#[cfg(test)]
mod tests;
pub(crate) mod tracker;
mod writers;
