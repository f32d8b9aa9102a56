//! What editing a card means, in any encoding.

use super::Interface;

/// Is shown each interface, and returns its new URL if that differs.
pub(super) type NewUrl<'a> = &'a mut dyn FnMut(Interface) -> Option<String>;

/// A card in which at least one URL has changed.
#[derive(Debug)]
pub(super) struct Edited {
    pub(super) bytes: Vec<u8>,
    /// Signatures cover the URLs, so an edited card never keeps them.
    pub(super) lost_signatures: bool,
}
