use proptest::{collection::vec, prelude::*};
use prost::encoding::{bytes as bytes_field, uint64};
use serde_json::{Value, json};

use super::*;
use crate::{Binding, Version, url::BaseUrl};

fn to(base: &str) -> impl FnMut(Interface) -> Option<String> {
    let base: BaseUrl = base.parse().unwrap();
    move |interface| interface.public_url(&base, None)
}

fn rewritten(card: &Value, base: &str) -> Value {
    let edited = json::edit_card(card.to_string().as_bytes(), &mut to(base));
    edited.map_or_else(|| card.clone(), |card| serde_json::from_slice(&card.bytes).unwrap())
}

fn field(number: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes_field::encode(number, &value.into(), &mut bytes);
    bytes
}

#[test]
fn every_local_url_becomes_public() {
    for (url, binding, public) in [
        ("http://localhost/rpc", "JSONRPC", "https://pub.test/team/rpc"),
        ("http://0.0.0.0:9999/", "JSONRPC", "https://pub.test/team/"),
        ("http://[::]:9999", "HTTP+JSON", "https://pub.test/team"),
        ("http://pod-7:80/a%20b?k=v", "REST", "https://pub.test/team/a%20b?k=v"),
        ("/rpc", "JSONRPC", "https://pub.test/team/rpc"),
        ("ws://localhost:1/live", "WEBSOCKET", "wss://pub.test/team/live"),
        ("localhost:50051", "GRPC", "pub.test:443"),
        ("http://localhost:50051/x", "GRPC", "pub.test:443"),
    ] {
        let found = to("https://pub.test/team/")(Interface::new(url, binding, ""));
        assert_eq!(found.as_deref(), Some(public), "{url}");
    }
    assert_eq!(to("https://pub.test")(Interface::new("amqp://queue/a", "AMQP", "")), None);
}

#[test]
fn odd_but_plain_spellings_are_understood() {
    use Binding::{Grpc, JsonRpc, Rest};
    for (names, expected) in [
        ("|jsonrpc|JSON_RPC|json-rpc|JSON-RPC 2.0|jsonrpc+http|TRANSPORT_JSONRPC", &[JsonRpc][..]),
        ("HTTP+JSON|http_json|http-json|HTTP JSON|rest", &[Rest]),
        ("HTTP|https|JSON", &[JsonRpc, Rest]),
        ("gRPC|grpc+proto", &[Grpc]),
        ("grpc-web|websocket|custom", &[]),
    ] {
        for name in names.split('|') {
            assert_eq!(Interface::new("http://a/rpc", name, "").bindings(), expected, "{name}");
        }
    }
    for url in ["a2a/rpc", "./a2a/rpc", " HTTP://A/a2a/rpc ", "localhost/a2a/rpc", "a:1/a2a/rpc"] {
        assert_eq!(Interface::new(url, "", "").agent_path(None, None), "/a2a/rpc", "{url}");
    }
    for url in ["dns:///a:7", "dns:a:7", "grpc://a:7", ":7", "[::]:7", "https://a:7/x"] {
        assert_eq!(Interface::new(url, "GRPC", "").port(), Some(7), "{url}");
    }
}

#[test]
fn a_hybrid_card_has_all_three_places_rewritten_and_nothing_else() {
    let card = |origin: &str, grpc: &str| {
        json!({
            "url": format!("{origin}/rpc"),
            "additionalInterfaces": [{"url": grpc, "transport": "GRPC"}, null],
            "supportedInterfaces": [{"url": format!("{origin}/rest"), "protocolBinding": "HTTP+JSON", "tenant": null}],
            "provider": {"url": "http://localhost/about"},
            "securitySchemes": {"o": {"flows": {"c": {"tokenUrl": "http://localhost/token"}}}},
            "capabilities": {"extensions": [{"uri": "http://localhost/ext"}]},
            "iconUrl": null,
            "unknown": {"url": "http://localhost/unknown"},
        })
    };
    assert_eq!(
        rewritten(&card("http://localhost:9999", "localhost:50051"), "https://pub.test"),
        card("https://pub.test", "pub.test:443"),
    );
}

#[test]
fn order_and_numbers_keep_their_spelling() {
    let card = r#"{"z":1.10,"url":"http://localhost/","a":123456789012345678901234567890}"#;
    let edited = json::edit_card(card.as_bytes(), &mut to("https://pub.test")).unwrap();
    assert_eq!(edited.bytes, card.replace("http://localhost", "https://pub.test").as_bytes());
}

#[test]
fn the_old_protobuf_layout_has_its_own_url_too() {
    let card = [field(3, "localhost:1"), field(14, "GRPC"), field(15, field(1, "http://a/rpc"))];
    let edited = protobuf::edit_card(&card.concat(), Version::V0_3, &mut to("https://pub.test"));
    let expected =
        [field(14, "GRPC"), field(15, field(1, "https://pub.test/rpc")), field(3, "pub.test:443")];
    assert_eq!(edited.unwrap().unwrap().bytes, expected.concat());
}

const BASE: &str = "https?://(pub\\.test|\\[::1\\])(:8443)?(/team|/a2a/|/)?";

/// A binding, an origin and a path.
fn endpoints() -> impl Strategy<Value = Vec<(String, String, String)>> {
    let origin = "https?://(localhost|0\\.0\\.0\\.0|\\[::\\]|agent\\.ns\\.svc)(:[1-9][0-9]{0,3})?";
    vec(("JSONRPC|HTTP\\+JSON|GRPC|custom", origin, "(/team|/a2a|/[a-zA-Z%]{1,5}){0,3}/?"), 1..5)
}

fn public(base: &str, binding: &str, path: &str) -> String {
    match binding {
        "GRPC" => base.parse::<BaseUrl>().unwrap().grpc_target(),
        _ => format!("{}{path}", base.trim_end_matches('/')),
    }
}

proptest! {
    #[test]
    fn only_urls_change_and_twice_equals_once(base in BASE, endpoints in endpoints(), name in ".*") {
        let card = |url: &dyn Fn(&str, &str, &str) -> String| {
            let interfaces = endpoints.iter().map(|(binding, origin, path)| {
                json!({"url": url(binding, origin, path), "protocolBinding": binding, "x": name})
            });
            json!({"name": name, "supportedInterfaces": Value::from_iter(interfaces)})
        };
        let once = rewritten(&card(&|_, origin, path| format!("{origin}{path}")), &base);
        prop_assert_eq!(&once, &card(&|binding, _, path| public(&base, binding, path)));
        prop_assert!(json::edit_card(once.to_string().as_bytes(), &mut to(&base)).is_none());
    }

    #[test]
    fn the_same_holds_in_protobuf(base in BASE, endpoints in endpoints(), unknown: (u64, Vec<u8>)) {
        let card = |url: &dyn Fn(&str, &str, &str) -> String| {
            let mut card = field(99, unknown.1.clone());
            for (binding, origin, path) in &endpoints {
                card.extend(field(3, [field(2, &**binding), field(1, url(binding, origin, path))].concat()));
                uint64::encode(100, &unknown.0, &mut card);
            }
            card
        };
        let edit = |card: &[u8]| protobuf::edit_card(card, Version::V1_0, &mut to(&base)).unwrap();
        let signed = [card(&|_, origin, path| format!("{origin}{path}")), field(13, "signature")];
        let once = edit(&signed.concat()).unwrap();
        prop_assert!(once.lost_signatures);
        prop_assert_eq!(&once.bytes, &card(&|binding, _, path| public(&base, binding, path)));
        prop_assert!(edit(&once.bytes).is_none());
    }

    #[test]
    fn damaged_protobuf_is_refused_or_stays_readable(bytes in vec(0..0x20u8, 0..24)) {
        let edit = |card: &[u8]| protobuf::edit_card(card, Version::V1_0, &mut to("http://x"));
        if let Ok(Some(edited)) = edit(&bytes) {
            prop_assert!(matches!(edit(&edited.bytes), Ok(None)));
        }
    }
}
