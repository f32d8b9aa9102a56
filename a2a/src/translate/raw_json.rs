//! Reads JSON one level at a time, and leaves each value as it is written.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::field_error::{FieldError, Result};

/// The text of a JSON string. It is borrowed unless it has an escape.
pub(super) fn string_in(json: &RawValue) -> Option<Cow<'_, str>> {
    let written = json.get().strip_prefix('"')?.strip_suffix('"')?;
    match written.contains('\\') {
        true => serde_json::from_str(json.get()).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(written)),
    }
}

/// Shows `visit` each member of a JSON object, until it fails.
pub(super) fn for_each_member<'a>(
    json: &'a str,
    visit: impl FnMut(Cow<'a, str>, &'a RawValue) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    let read =
        serde_json::Deserializer::from_str(json).deserialize_map(Members(visit, &mut result));
    result.and_then(|()| read.map_err(|_| FieldError::new("must be an object")))
}

/// The same for each item of a JSON list.
pub(super) fn for_each_item<'a>(
    json: &'a str,
    visit: impl FnMut(&'a RawValue) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    let read = serde_json::Deserializer::from_str(json).deserialize_seq(Items(visit, &mut result));
    result.and_then(|()| read.map_err(|_| FieldError::new("must be a list")))
}

/// Each of these two has a function to call, and the place for its error.
struct Members<'r, F>(F, &'r mut Result<()>);
struct Items<'r, F>(F, &'r mut Result<()>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, F: FnMut(Cow<'a, str>, &'a RawValue) -> Result<()>> Visitor<'a> for Members<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> std::result::Result<(), M::Error> {
        while self.1.is_ok()
            && let Some((Name(name), value)) = map.next_entry()?
        {
            *self.1 = (self.0)(name, value);
        }
        Ok(())
    }
}

impl<'a, F: FnMut(&'a RawValue) -> Result<()>> Visitor<'a> for Items<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> std::result::Result<(), S::Error> {
        while self.1.is_ok()
            && let Some(item) = items.next_element()?
        {
            *self.1 = (self.0)(item);
        }
        Ok(())
    }
}
