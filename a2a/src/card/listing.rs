//! Lists further interfaces in a card, so that clients of both versions find theirs.

use serde_json::{Value, json};

use super::{
    interface::{Entry, Interface},
    json::entries,
    versions::{self, Object},
};
use crate::operations::{Binding, Version};

/// The entries in the list of 1.0, and then those in the fields of 0.3. The card's `protocolVersion`
/// plays no part, since many agents give their own version there.
pub(crate) fn entries_to_list(card: &[u8]) -> Vec<Entry> {
    let mut entries = entries(card);
    entries.retain(|it| !it.interface.url.is_empty());
    entries.sort_by_key(|it| it.is_in_0_3_fields);
    for Entry { interface, is_in_0_3_fields, names_version, .. } in &mut entries {
        if *is_in_0_3_fields {
            interface.version = Version::V0_3.text().to_owned();
        } else if !*names_version {
            interface.version.clear();
        }
        if interface.binding.is_empty() {
            interface.binding = Binding::JsonRpc.name().to_owned();
        }
    }
    entries
}

/// Lists `added` after the card's own interfaces, and drops its signatures. The card gets the fields
/// of 1.0, and those of 0.3 too if `is_for_0_3`. Returns nothing if it is no card.
pub(crate) fn add_to_card(card: &[u8], added: Vec<Entry>, is_for_0_3: bool) -> Option<Vec<u8>> {
    let mut all = entries_to_list(card);
    let mut card = versions::parse(card)?;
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
