//! Agent cards: the interfaces that they list, editing their URLs and schemes, and their hash.

mod edit;
mod hash;
mod interface;
pub mod json;
pub(crate) mod listing;
pub mod protobuf;
pub mod security;
pub(crate) mod versions;

pub use self::{
    edit::{EditedCard, UrlEditor},
    hash::hash,
    interface::{Entry, FixedPaths, Interface},
};

#[cfg(test)]
mod tests;
