//! Edits a card in JSON. What is not edited keeps its order and its spelling.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    edit::{EditedCard, UrlEditor},
    interface::Interface,
};

pub(super) type Object = IndexMap<String, Box<RawValue>>;

/// One card can hold the lists of both versions, and parsers take either spelling.
pub(super) const LISTS: [&str; 4] = [
    "supportedInterfaces",
    "supported_interfaces",
    "additionalInterfaces",
    "additional_interfaces",
];
pub(super) const BINDING: [&str; 5] = [
    "protocolBinding",
    "protocol_binding",
    "transport",
    "preferredTransport",
    "preferred_transport",
];
pub(super) const VERSION: [&str; 2] = ["protocolVersion", "protocol_version"];

/// The interfaces that a card lists. A body that is no card has none.
pub fn interfaces(card: &[u8]) -> Vec<Interface> {
    let mut interfaces = Vec::new();
    edit_card(card, &mut |interface| {
        interfaces.push(interface);
        None
    });
    interfaces
}

/// Gives each interface its new URL. Returns nothing when no URL changes, or the body is no card.
pub fn edit_card(bytes: &[u8], new_url: UrlEditor) -> Option<EditedCard> {
    let mut card = parse(bytes)?;
    let version = text(&card, &VERSION);
    let has_own_url = !text(&card, &["url"]).is_empty();
    let mut changed = has_own_url && edit_interface(&mut card, &version, new_url).is_some();
    for (_, list) in card.iter_mut().filter(|(name, _)| LISTS.contains(&name.as_str())) {
        changed |= edit_list(list, &version, new_url).is_some();
    }
    if !changed {
        return None;
    }
    let signatures =
        card.shift_remove("signatures").and_then(|list| read::<Vec<Box<RawValue>>>(&list));
    Some(EditedCard {
        bytes: serde_json::to_vec(&card).ok()?,
        lost_signatures: signatures.is_some_and(|list| !list.is_empty()),
    })
}

/// The same for a card that is the `result` of a JSON-RPC response.
pub fn edit_result(bytes: &[u8], new_url: UrlEditor) -> Option<EditedCard> {
    let mut response = parse(bytes)?;
    let result = response.get_mut("result")?;
    let card = edit_card(result.get().as_bytes(), new_url)?;
    *result = serde_json::from_slice(&card.bytes).ok()?;
    Some(EditedCard { bytes: serde_json::to_vec(&response).ok()?, ..card })
}

/// Gives a JSON-RPC response the result that `edit` makes of its own, if that makes one.
pub fn replace_result(
    bytes: &[u8],
    edit: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let mut response = parse(bytes)?;
    let result = response.get_mut("result")?;
    *result = serde_json::from_slice(&edit(result.get().as_bytes())?).ok()?;
    serde_json::to_vec(&response).ok()
}

fn edit_list(list: &mut Box<RawValue>, version: &str, new_url: UrlEditor) -> Option<()> {
    let mut entries: Vec<Box<RawValue>> = read(list)?;
    let mut edit_entry = |entry: &mut Box<RawValue>| {
        let mut interface = read(entry)?;
        edit_interface(&mut interface, version, new_url)?;
        *entry = to_raw_value(&interface).ok()?;
        Some(())
    };
    if entries.iter_mut().filter_map(&mut edit_entry).count() == 0 {
        return None;
    }
    *list = to_raw_value(&entries).ok()?;
    Some(())
}

fn edit_interface(object: &mut Object, card_version: &str, new_url: UrlEditor) -> Option<()> {
    let version = text(object, &VERSION);
    let version = if version.is_empty() { card_version } else { &version };
    let url = new_url(Interface::new(&text(object, &["url"]), &text(object, &BINDING), version))?;
    object.insert("url".to_owned(), to_raw_value(&url).ok()?);
    Some(())
}

/// A card served from a file may begin with a byte-order mark, and clients accept that.
pub(crate) fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(super) fn parse(bytes: &[u8]) -> Option<Object> {
    serde_json::from_slice(without_byte_order_mark(bytes)).ok()
}

pub(super) fn read<T: DeserializeOwned>(value: &RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// The first string under any of `names`, or an empty one.
fn text(object: &Object, names: &[&str]) -> String {
    names.iter().find_map(|name| read(object.get(*name)?)).unwrap_or_default()
}
