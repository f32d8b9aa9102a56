//! Lists further interfaces in a card, so that clients of both versions find theirs.

use serde_json::{Value, json};

use super::{
    interface::Interface,
    json::{BINDING, LISTS, VERSION},
    versions::{self, Object},
};
use crate::operations::{Binding, Version};

/// An interface with all that a card says of it.
pub(crate) struct Entry {
    pub(crate) interface: Interface,
    pub(crate) tenant: String,
    /// Whether it is the card's `url` or in `additionalInterfaces`, where clients of 0.3 look.
    pub(crate) is_in_0_3_fields: bool,
}

/// The entries in the list of 1.0, and then those in the fields of 0.3. These are of 0.3 whatever
/// the card's `protocolVersion` says, since many agents give their own version there.
pub(crate) fn entries(card: &Object) -> Vec<Entry> {
    let entry = |object: &Object, is_in_0_3_fields| {
        let text = |names: &[&str]| names.iter().find_map(|it| object.get(*it)?.as_str());
        let version = if is_in_0_3_fields { Some(Version::V0_3.text()) } else { text(&VERSION) };
        let binding = text(&BINDING).unwrap_or(Binding::JsonRpc.name());
        let url = text(&["url"]).filter(|url| !url.is_empty())?;
        Some(Entry {
            interface: Interface::new(url, binding, version.unwrap_or_default()),
            tenant: text(&["tenant"]).unwrap_or_default().to_owned(),
            is_in_0_3_fields,
        })
    };
    let (new_lists, old_lists) = LISTS.split_at(2);
    let new = list(card, new_lists).filter_map(|it| entry(it, false));
    new.chain([card].into_iter().chain(list(card, old_lists)).filter_map(|it| entry(it, true)))
        .collect()
}

fn list<'a>(card: &'a Object, names: &[&str]) -> impl Iterator<Item = &'a Object> + use<'a> {
    let list = names.iter().find_map(|name| card.get(*name)?.as_array());
    list.into_iter().flatten().filter_map(Value::as_object)
}

/// Lists `added` after the card's own interfaces, and drops its signatures. The card gets the fields
/// of 1.0, and those of 0.3 too if `is_for_0_3`. Returns nothing if it is no card.
pub(crate) fn add_to_card(card: &[u8], added: Vec<Entry>, is_for_0_3: bool) -> Option<Vec<u8>> {
    let mut card = versions::parse(card)?;
    let mut all = entries(&card);
    all.first()?;
    all.extend(added);
    let mut listed: Vec<Value> = Vec::new();
    for Entry { interface: Interface { url, binding, version }, tenant, .. } in &all {
        let mut entry = json!({"url": url, "protocolBinding": binding});
        for (name, text) in [("protocolVersion", version), ("tenant", tenant)] {
            if !text.is_empty() {
                entry[name] = text.as_str().into();
            }
        }
        if !listed.contains(&entry) {
            listed.push(entry);
        }
    }
    card.retain(|name, _| !["signatures", "supported_interfaces"].contains(&name.as_str()));
    card.insert("supportedInterfaces".to_owned(), listed.into());
    versions::add_1_0_fields(&mut card);
    if is_for_0_3 {
        versions::add_0_3_fields(&mut card);
        name_jsonrpc_0_3(&mut card, &all);
    } else {
        versions::remove_0_3_fields(&mut card);
    }
    serde_json::to_vec(&card).ok()
}

/// Puts the JSON-RPC interface of 0.3 where clients of 0.3 look, unless one is there.
fn name_jsonrpc_0_3(card: &mut Object, all: &[Entry]) {
    let wanted = all.iter().filter(|Entry { interface, .. }| {
        Version::of_text(&interface.version) == Some(Version::V0_3)
            && interface.bindings().contains(&Binding::JsonRpc)
    });
    let first = wanted.clone().next().filter(|_| wanted.clone().all(|it| !it.is_in_0_3_fields));
    let Some(url) = first.map(|it| it.interface.url.as_str()) else { return };
    let transport = Binding::JsonRpc.name();
    if !all.iter().any(|it| it.is_in_0_3_fields) {
        let fields =
            [("url", url), ("preferredTransport", transport), ("protocolVersion", "0.3.0")];
        card.extend(fields.map(|(name, value)| (name.to_owned(), value.into())));
    } else if let Value::Array(others) = card.entry("additionalInterfaces").or_insert(json!([])) {
        others.push(json!({"url": url, "transport": transport}));
    }
}
