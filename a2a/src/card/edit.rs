//! What editing a card means, in any encoding.

use super::interface::Interface;

/// Is shown each interface of a card, and returns its new URL if that differs.
pub type UrlEditor<'a> = &'a mut dyn FnMut(Interface) -> Option<String>;

/// A card in which at least one URL has changed.
#[derive(Debug)]
pub struct EditedCard {
    /// The card, in the encoding in which it came.
    pub bytes: Vec<u8>,
    /// Whether it was signed. Signatures cover the URLs, so an edited card never keeps them.
    pub lost_signatures: bool,
}
