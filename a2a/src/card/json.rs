//! Reads and edits a card in JSON. What is not edited keeps its order and its spelling.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    edit::{EditedCard, UrlEditor},
    interface::{Entry, Interface},
};

pub(super) type Object = IndexMap<String, Box<RawValue>>;

/// Is shown each entry of a card, and returns its new URL if that differs.
type Visitor<'a> = &'a mut dyn FnMut(Entry) -> Option<String>;

/// One card can hold the lists of both versions, and parsers take either spelling.
const LISTS_OF_1_0: [&str; 2] = ["supportedInterfaces", "supported_interfaces"];
const LISTS_OF_0_3: [&str; 2] = ["additionalInterfaces", "additional_interfaces"];
const BINDING: [&str; 5] = [
    "protocolBinding",
    "protocol_binding",
    "transport",
    "preferredTransport",
    "preferred_transport",
];
const VERSION: [&str; 2] = ["protocolVersion", "protocol_version"];

/// The card's own `url`, and then what its lists hold. A body that is no card has no entries.
pub fn entries(card: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    visit_card(&mut parse(card).unwrap_or_default(), &mut |entry| {
        entries.push(entry);
        None
    });
    entries
}

/// The interfaces of those entries.
pub fn interfaces(card: &[u8]) -> Vec<Interface> {
    entries(card).into_iter().map(|entry| entry.interface).collect()
}

/// Gives each interface its new URL. Returns nothing when no URL changes, or the body is no card.
pub fn edit_card(bytes: &[u8], new_url: UrlEditor) -> Option<EditedCard> {
    let mut card = parse(bytes)?;
    if !visit_card(&mut card, &mut |entry| new_url(entry.interface)) {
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

/// Returns whether a URL has changed.
fn visit_card(card: &mut Object, visit: Visitor) -> bool {
    let card_version = text(card, &VERSION);
    let mut visit_entry = |object: &mut Object, is_in_0_3_fields| {
        let own_version = text(object, &VERSION);
        let names_version = !own_version.is_empty();
        let version = if names_version { &own_version } else { &card_version };
        let interface = Interface::new(&text(object, &["url"]), &text(object, &BINDING), version);
        let tenant = text(object, &["tenant"]);
        let url = visit(Entry { interface, tenant, is_in_0_3_fields, names_version })?;
        object.insert("url".to_owned(), to_raw_value(&url).ok()?);
        Some(())
    };
    let mut changed = !text(card, &["url"]).is_empty() && visit_entry(card, true).is_some();
    for (name, list) in card {
        let is_of_0_3 = LISTS_OF_0_3.contains(&name.as_str());
        if is_of_0_3 || LISTS_OF_1_0.contains(&name.as_str()) {
            changed |= edit_list(list, |entry| visit_entry(entry, is_of_0_3)).is_some();
        }
    }
    changed
}

/// `edit` and this return nothing if they have changed nothing.
fn edit_list(
    list: &mut Box<RawValue>,
    mut edit: impl FnMut(&mut Object) -> Option<()>,
) -> Option<()> {
    let mut entries: Vec<Box<RawValue>> = read(list)?;
    let edit_entry = |entry: &mut Box<RawValue>| {
        let mut object = read(entry)?;
        edit(&mut object)?;
        *entry = to_raw_value(&object).ok()?;
        Some(())
    };
    if entries.iter_mut().filter_map(edit_entry).count() == 0 {
        return None;
    }
    *list = to_raw_value(&entries).ok()?;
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
