//! A card's hash, as the Kynomesh SDKs record it of their peers.
//!
//! It is SHA-256 over the RFC 8785 form of the card's protobuf JSON, so defaults and unknown fields
//! play no part. A card of A2A 0.3 is hashed as the 1.0 card that a client makes of it.

use aws_lc_rs::digest::{SHA256, digest};
use prost_reflect::DescriptorPool;

use super::versions::read_as_1_0;
use crate::grpc::DESCRIPTORS;

/// The hash of a card as it is served.
pub fn hash(card: &[u8]) -> Option<String> {
    let schema =
        DescriptorPool::decode(DESCRIPTORS).ok()?.get_message_by_name("lf.a2a.v1.AgentCard")?;
    let card = read_as_1_0(card, schema)?;
    let canonical = serde_json_canonicalizer::to_vec(&serde_json::to_value(card).ok()?).ok()?;
    Some(hex::encode(digest(&SHA256, &canonical)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_order_defaults_and_unknown_fields_play_no_part() {
        let canonical = r#"{"capabilities":{"streaming":false},"iconUrl":"i","name":"é"}"#;
        let written = r#"{"name": "\u00e9", "icon_url": "i", "version": "", "skills": [], "colour": 1,
            "provider": null, "capabilities": {"streaming": false}}"#;
        assert_eq!(
            hash(written.as_bytes()),
            Some(hex::encode(digest(&SHA256, canonical.as_bytes())))
        );
        for no_card in ["[]", r#"{"name": 1}"#, r#"{"securitySchemes": {"a": 1}}"#] {
            assert_eq!(hash(no_card.as_bytes()), None, "{no_card}");
        }
    }
}
