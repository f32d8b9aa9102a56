//! Agent cards: the interfaces that they list, editing their URLs and schemes, and their hash.

mod edit;
mod hash;
mod interface;
pub mod json;
pub mod protobuf;
pub mod security;

pub use self::{
    edit::{EditedCard, UrlEditor},
    hash::public_hash,
    interface::{FixedPaths, Interface},
};

#[cfg(test)]
mod tests;
