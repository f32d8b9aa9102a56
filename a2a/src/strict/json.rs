//! Visits every key of a JSON request, the repeated ones too, and builds no tree.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    ambiguity::Ambiguity,
    named_ids::{Meaning, NamedIds},
};
use crate::operations::{Operation, Version};

/// What the outermost object of a JSON-RPC request says.
#[derive(Default)]
pub(super) struct Envelope {
    pub(super) method: Option<(Operation, Version)>,
    pub(super) id: Option<Vec<u8>>,
}

/// Adds to `ids` those in `body`. With an `envelope` the body is JSON-RPC, and otherwise REST.
pub(super) fn read(
    body: &[u8],
    ids: &mut NamedIds,
    envelope: Option<&mut Envelope>,
) -> Result<(), Ambiguity> {
    let text = str::from_utf8(body).or(Err(Ambiguity::Body))?;
    let (mut parser, mut cause) = (serde_json::Deserializer::from_str(text), Ambiguity::Body);
    let place = envelope.map_or(Place::Params, Place::Envelope);
    let read = parser.deserialize_map(Object { place, ids, cause: &mut cause });
    read.and_then(|()| parser.end()).or(Err(cause))
}

enum Place<'a> {
    Envelope(&'a mut Envelope),
    Params,
    /// Further in, where an `id` is that of a push configuration.
    Nested,
}

/// Reads an object. It passes over a text, a number or a null, and refuses an array, which some
/// parsers would take for an object's fields in their order.
struct Object<'a> {
    place: Place<'a>,
    ids: &'a mut NamedIds,
    /// serde's errors hold only text, so the cause is left here.
    cause: &'a mut Ambiguity,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Object<'_> {
    fn check<T, E: Error>(&mut self, result: Result<T, Ambiguity>) -> Result<T, E> {
        result.inspect_err(|cause| *self.cause = *cause).map_err(E::custom)
    }

    fn add<E: Error>(&mut self, meaning: Meaning, Text(value): Text) -> Result<(), E> {
        let added = self.ids.add(meaning, value.as_bytes());
        self.check(added)
    }

    fn inner(&mut self, place: Place<'static>) -> Object<'_> {
        Object { place, ids: self.ids, cause: self.cause }
    }

    fn read_value<'de, M: MapAccess<'de>>(
        &mut self,
        meaning: Meaning,
        map: &mut M,
    ) -> Result<(), M::Error> {
        match (meaning, &mut self.place) {
            (Meaning::Method, Place::Envelope(envelope)) => {
                let method = Operation::of_jsonrpc(map.next_value::<Text>()?.0.as_bytes());
                let is_only_method = method.is_some_and(|it| envelope.method.replace(it).is_none());
                self.check(is_only_method.then_some(()).ok_or(Ambiguity::Operation))
            }
            (Meaning::PlainId, Place::Envelope(envelope)) => {
                map.next_value::<&RawValue>().map(|id| envelope.id = Some(id.get().into()))
            }
            (Meaning::Params, _) => map.next_value_seed(self.inner(Place::Params)),
            (Meaning::Other | Meaning::Method, _) => map.next_value_seed(self.inner(Place::Nested)),
            (Meaning::Content, _) => map.next_value::<IgnoredAny>().map(drop),
            (Meaning::PlainId, Place::Nested) => map.next_value::<Option<Text>>().map(drop),
            (Meaning::Reference, _) => {
                let ids = map.next_value::<Option<Vec<Text>>>()?;
                ids.into_iter().flatten().try_for_each(|id| self.add(meaning, id))
            }
            _ => map.next_value::<Option<Text>>()?.map_or(Ok(()), |id| self.add(meaning, id)),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        match self.place {
            // Where an object of parameters is due, a text could be taken for a task's id.
            Place::Params => parser.deserialize_option(self),
            _ => parser.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some(Text(key)) = map.next_key()? {
            let meaning = self.check(Meaning::of(&key))?;
            self.read_value(meaning, &mut map)?;
        }
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
