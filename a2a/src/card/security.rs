//! Declares in a card the credentials that a proxy asks for, so that clients know what to send.
//!
//! A card lists alternatives, each of which names the schemes that are needed together. A caller
//! has to satisfy one of the agent's own alternatives, and one of the proxy's schemes as well.

use prost::encoding::bytes::encode;
use serde_json::{Value, json, value::to_raw_value};

use super::{
    json::{Object, parse, read},
    protobuf::{EditableMessage, LAYOUTS, Malformed},
};
use crate::operations::Version;

/// The header in which an API key is sent.
const API_KEY_HEADER: &str = "X-API-Key";
const SCHEMES: [&str; 2] = ["securitySchemes", "security_schemes"];
/// The fields of an `AgentCard` for its schemes and its alternatives, in both versions.
const SCHEMES_FIELD: u32 = 8;
const ALTERNATIVES_FIELD: u32 = 9;

/// A kind of credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    /// A key in the header `X-API-Key`.
    ApiKey,
    /// A JWT as a bearer token.
    Jwt,
}

impl Scheme {
    fn name(self) -> &'static str {
        match self {
            Self::ApiKey => "kynomeshApiKey",
            Self::Jwt => "kynomeshJwt",
        }
    }

    fn to_json(self, version: Version) -> Value {
        match (self, version) {
            (Self::ApiKey, Version::V1_0) => {
                json!({"apiKeySecurityScheme": {"location": "header", "name": API_KEY_HEADER}})
            }
            (Self::ApiKey, Version::V0_3) => {
                json!({"type": "apiKey", "in": "header", "name": API_KEY_HEADER})
            }
            (Self::Jwt, Version::V1_0) => {
                json!({"httpAuthSecurityScheme": {"scheme": "bearer", "bearerFormat": "JWT"}})
            }
            (Self::Jwt, Version::V0_3) => {
                json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT"})
            }
        }
    }

    /// A `SecurityScheme`, which is the same in both versions.
    fn to_protobuf(self) -> Vec<u8> {
        let (kind, texts) = match self {
            Self::ApiKey => (1, ["header", API_KEY_HEADER]),
            Self::Jwt => (2, ["bearer", "JWT"]),
        };
        field(kind, &[field(2, texts[0].as_bytes()), field(3, texts[1].as_bytes())].concat())
    }

    /// An entry of a protobuf map, under its name.
    fn to_entry(self, value: &[u8]) -> Vec<u8> {
        [field(1, self.name().as_bytes()), field(2, value)].concat()
    }
}

/// Where a card's API-key schemes put a credential. Each list is sorted, with no name twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CredentialPlaces {
    /// In lower case.
    pub headers: Vec<String>,
    /// The names of cookies.
    pub cookies: Vec<String>,
    /// The names of parameters in the query.
    pub query: Vec<String>,
}

/// Reads a card in JSON of either version, or of both. A body that is no card has no places.
pub fn credential_places(card_json: &[u8]) -> CredentialPlaces {
    let (card, mut places) = (parse(card_json).unwrap_or_default(), CredentialPlaces::default());
    let declared =
        SCHEMES.iter().filter_map(|name| read::<serde_json::Map<_, _>>(card.get(*name)?));
    for (_, scheme) in declared.flatten() {
        for key in [&scheme, &scheme["apiKeySecurityScheme"], &scheme["api_key_security_scheme"]] {
            let place = key["in"].as_str().or(key["location"].as_str());
            let Some((place, name)) = place.zip(key["name"].as_str()) else { continue };
            match &*place.to_ascii_lowercase() {
                "header" => places.headers.push(name.to_ascii_lowercase()),
                "cookie" => places.cookies.push(name.to_owned()),
                "query" => places.query.push(name.to_owned()),
                _ => {}
            }
        }
    }
    for names in [&mut places.headers, &mut places.cookies, &mut places.query] {
        names.sort();
        names.dedup();
    }
    places
}

/// Adds `schemes` to a card in JSON, in the form of each version that it is written for, and
/// drops its signatures. Returns nothing if the body is no card.
pub fn add_to_card(bytes: &[u8], schemes: &[Scheme]) -> Option<Vec<u8>> {
    let mut card = parse(bytes)?;
    let has_any = |names: &[&str]| names.iter().any(|name| card.contains_key(*name));
    let is_for = [has_any(&["supportedInterfaces", "supported_interfaces"]), has_any(&["url"])];
    let versions: Vec<_> = Version::ALL.into_iter().filter(|it| is_for[*it as usize]).collect();
    versions.first()?;
    let mut declared: Object = take(&mut card, &SCHEMES);
    for scheme in schemes {
        let forms = versions.iter().filter_map(|it| scheme.to_json(*it).as_object().cloned());
        declared.insert(
            scheme.name().to_owned(),
            to_raw_value(&forms.flatten().collect::<Value>()).ok()?,
        );
    }
    card.insert("securitySchemes".to_owned(), to_raw_value(&declared).ok()?);
    for version in versions {
        let names: &[_] = match version {
            Version::V1_0 => &["securityRequirements", "security_requirements"],
            Version::V0_3 => &["security"],
        };
        let mut own: Vec<serde_json::Map<_, _>> = take(&mut card, names);
        own.resize(own.len().max(1), Default::default());
        let combined =
            own.iter().flat_map(|own| schemes.iter().map(|it| with_scheme(own, *it, version)));
        card.insert(names[0].to_owned(), to_raw_value(&combined.collect::<Value>()).ok()?);
    }
    card.shift_remove("signatures");
    serde_json::to_vec(&card).ok()
}

/// Writes the scopes in a card's `securityRequirements` as plain lists. The Go SDK reads those in
/// all its versions, and its older ones fail on the form of A2A 1.0. Parsers of protobuf's JSON read
/// only that, so no one form serves all.
pub fn with_scopes_as_lists(card: &[u8]) -> Option<Vec<u8>> {
    let mut card = parse(card)?;
    let requirements = card.get_mut("securityRequirements")?;
    let mut alternatives: Vec<Value> = read(requirements)?;
    let schemes = alternatives.iter_mut().filter_map(|it| it.get_mut("schemes")?.as_object_mut());
    for scopes in schemes.flat_map(|it| it.values_mut()).filter(|it| it.is_object()) {
        *scopes = scopes.get("list").cloned().unwrap_or(json!([]));
    }
    *requirements = to_raw_value(&alternatives).ok()?;
    serde_json::to_vec(&card).ok()
}

/// [`add_to_card`] for a card in protobuf.
pub fn add_to_protobuf(
    bytes: &[u8],
    version: Version,
    schemes: &[Scheme],
) -> Result<Vec<u8>, Malformed> {
    let mut card = EditableMessage::parse(bytes)?;
    card.remove(LAYOUTS[version as usize].signatures);
    let mut own = card.take_all(ALTERNATIVES_FIELD);
    own.resize(own.len().max(1), Default::default());
    let mut card = card.encode();
    for scheme in schemes {
        card.extend(field(SCHEMES_FIELD, &scheme.to_entry(&scheme.to_protobuf())));
        for own in &own {
            card.extend(field(
                ALTERNATIVES_FIELD,
                &[own, &field(1, &scheme.to_entry(&[]))[..]].concat(),
            ));
        }
    }
    Ok(card)
}

fn with_scheme(own: &serde_json::Map<String, Value>, scheme: Scheme, version: Version) -> Value {
    let own = Value::Object(own.clone());
    let (needed, no_scopes) = match version {
        Version::V1_0 => (&own["schemes"], json!({})),
        Version::V0_3 => (&own, json!([])),
    };
    let mut needed = needed.as_object().cloned().unwrap_or_default();
    needed.insert(scheme.name().to_owned(), no_scopes);
    if version == Version::V1_0 { json!({"schemes": needed}) } else { needed.into() }
}

/// Removes the field under any of its spellings, and returns its value.
fn take<T: serde::de::DeserializeOwned + Default>(card: &mut Object, names: &[&str]) -> T {
    names.iter().filter_map(|name| read(&card.shift_remove(*name)?)).last().unwrap_or_default()
}

fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(number, &value.to_vec(), &mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Operation, client::decode_grpc};

    const BOTH: [Scheme; 2] = [Scheme::ApiKey, Scheme::Jwt];

    #[test]
    fn the_agents_own_requirements_still_hold_in_each_versions_form() {
        let card = json!({
            "url": "u", "supportedInterfaces": [], "signatures": [{}], "securitySchemes": {"own": {}},
            "security": [{"own": ["read"]}], "securityRequirements": [{"schemes": {"own": {}}}],
        });
        let card = add_to_card(card.to_string().as_bytes(), &BOTH).unwrap();
        let card: Value = serde_json::from_slice(&card).unwrap();
        let old =
            json!([{"own": ["read"], "kynomeshApiKey": []}, {"own": ["read"], "kynomeshJwt": []}]);
        assert_eq!((&card["security"], &card["signatures"]), (&old, &Value::Null));
        assert_eq!(
            card["securityRequirements"][1],
            json!({"schemes": {"own": {}, "kynomeshJwt": {}}})
        );
        let key = &card["securitySchemes"]["kynomeshApiKey"];
        assert_eq!([&key["name"], &key["apiKeySecurityScheme"]["name"]], [API_KEY_HEADER; 2]);
        assert_eq!(card["securitySchemes"]["own"], json!({}));
        assert_eq!(add_to_card(br#"{"error": "starting"}"#, &BOTH), None);
    }

    #[test]
    fn the_places_of_api_keys_are_found_in_each_versions_form() {
        let card = json!({"url": "u", "supportedInterfaces": [], "securitySchemes": {
            "old": {"type": "apiKey", "in": "cookie", "name": "Session"},
            "new": {"apiKeySecurityScheme": {"location": "query", "name": "Key"}},
            "snake": {"api_key_security_scheme": {"location": "Header", "name": "X-Team"}},
            "bearer": {"type": "http", "scheme": "bearer"}, "odd": 1,
        }});
        let places = credential_places(&add_to_card(card.to_string().as_bytes(), &BOTH).unwrap());
        assert_eq!(places.headers, ["x-api-key", "x-team"]);
        assert_eq!([places.cookies, places.query], [["Session"], ["Key"]]);
        assert_eq!(credential_places(b"<html>"), CredentialPlaces::default());
    }

    #[test]
    fn protobuf_says_what_json_does() {
        let json = add_to_card(br#"{"supportedInterfaces": []}"#, &BOTH).unwrap();
        let json: Value = serde_json::from_slice(&json).unwrap();
        for (version, alternatives) in
            Version::ALL.into_iter().zip(["securityRequirements", "security"])
        {
            let card = add_to_protobuf(&[], version, &BOTH).unwrap();
            let card = decode_grpc(Operation::GetExtendedCard, version, &card).unwrap();
            assert_eq!(card["securitySchemes"], json["securitySchemes"]);
            assert_eq!(card[alternatives], json["securityRequirements"]);
        }
    }
}
