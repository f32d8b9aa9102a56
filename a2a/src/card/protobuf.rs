//! Edits a card in protobuf, field by field, so that unknown fields survive.

use std::borrow::Cow;

use prost::encoding::{self, WireType};

use super::{
    edit::{EditedCard, UrlEditor},
    interface::{Entry, Interface},
};
use crate::{operations::Version, protobuf::next_field};

/// The bytes are not a whole protobuf message.
#[derive(Debug)]
pub struct Malformed;

/// The field numbers of an `AgentCard`. The same number means different things in each version.
pub(super) struct Layout {
    /// The card's own URL and its binding.
    own_interface: Option<(u32, u32)>,
    interfaces: u32,
    pub(super) signatures: u32,
    version: &'static str,
}

const V1_0: Layout = Layout { own_interface: None, interfaces: 3, signatures: 13, version: "1.0" };
const V0_3: Layout =
    Layout { own_interface: Some((3, 14)), interfaces: 15, signatures: 17, version: "0.3" };

pub(super) const LAYOUTS: [Layout; 2] = [V1_0, V0_3];
/// An `AgentInterface`'s URL and binding, in both versions.
const INTERFACE: (u32, u32) = (1, 2);

/// Gives each interface its new URL. Returns nothing when no URL changes.
pub fn edit_card(
    bytes: &[u8],
    version: Version,
    new_url: UrlEditor,
) -> Result<Option<EditedCard>, Malformed> {
    let layout = &LAYOUTS[version as usize];
    let mut card = EditableMessage::parse(bytes)?;
    let mut changed = false;
    if let Some(numbers @ (url, _)) = layout.own_interface
        && !card.text(url).is_empty()
    {
        changed = card.edit_interface(numbers, layout, new_url);
    }
    for field in card.0.iter_mut().filter(|field| field.is_bytes(layout.interfaces)) {
        let mut interface = EditableMessage::parse(&field.value)?;
        if interface.edit_interface(INTERFACE, layout, new_url) {
            field.value = interface.encode().into();
            changed = true;
        }
    }
    let lost_signatures = card.remove(layout.signatures);
    Ok(changed.then(|| EditedCard { bytes: card.encode(), lost_signatures }))
}

/// Adds interfaces to a card of 1.0, and drops its signatures.
pub(crate) fn add_interfaces(
    bytes: &[u8],
    added: impl IntoIterator<Item = Entry>,
) -> Result<Vec<u8>, Malformed> {
    let mut card = EditableMessage::parse(bytes)?;
    card.remove(V1_0.signatures);
    let mut card = card.encode();
    for Entry { interface: Interface { url, binding, version }, tenant, .. } in added {
        let mut entry = Vec::new();
        for (number, text) in (1..).zip([url, binding, tenant, version]) {
            encoding::string::encode(number, &text, &mut entry);
        }
        encoding::bytes::encode(V1_0.interfaces, &entry, &mut card);
    }
    Ok(card)
}

pub(super) struct EditableMessage<'a>(Vec<EditableField<'a>>);

struct EditableField<'a> {
    number: u32,
    wire_type: WireType,
    /// Without its length, if it has one.
    value: Cow<'a, [u8]>,
}

impl EditableField<'_> {
    fn is_bytes(&self, number: u32) -> bool {
        self.number == number && self.wire_type == WireType::LengthDelimited
    }
}

impl<'a> EditableMessage<'a> {
    pub(super) fn parse(mut bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let field = next_field(&mut bytes).filter(|field| field.is_whole).ok_or(Malformed)?;
            let (number, wire_type) = (field.number, field.wire_type);
            fields.push(EditableField { number, wire_type, value: field.value.into() });
        }
        Ok(Self(fields))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for field in &self.0 {
            encoding::encode_key(field.number, field.wire_type, &mut bytes);
            if field.wire_type == WireType::LengthDelimited {
                encoding::encode_varint(field.value.len() as u64, &mut bytes);
            }
            bytes.extend_from_slice(&field.value);
        }
        bytes
    }

    /// A string field. As in any protobuf, the last one wins and an absent one is empty.
    fn text(&self, number: u32) -> Cow<'_, str> {
        let field = self.0.iter().rfind(|field| field.is_bytes(number));
        field.map(|field| String::from_utf8_lossy(&field.value)).unwrap_or_default()
    }

    /// Returns whether there was such a field.
    pub(super) fn remove(&mut self, number: u32) -> bool {
        self.0.extract_if(.., |field| field.number == number).count() > 0
    }

    /// Removes a repeated field, and returns its values.
    pub(super) fn take_all(&mut self, number: u32) -> Vec<Cow<'a, [u8]>> {
        self.0.extract_if(.., |field| field.is_bytes(number)).map(|field| field.value).collect()
    }

    fn edit_interface(
        &mut self,
        (url, binding): (u32, u32),
        layout: &Layout,
        new_url: UrlEditor,
    ) -> bool {
        let Some(public) =
            new_url(Interface::new(&self.text(url), &self.text(binding), layout.version))
        else {
            return false;
        };
        self.remove(url);
        self.0.push(EditableField {
            number: url,
            wire_type: WireType::LengthDelimited,
            value: public.into_bytes().into(),
        });
        true
    }
}
