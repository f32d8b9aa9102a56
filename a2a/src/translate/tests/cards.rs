//! What is offered for a card, and how the card then says so.

use http::HeaderMap;

use super::*;
use crate::{Version, client::decode_grpc, url::BaseUrl};

fn offer(card: &Value) -> Option<Offer> {
    Offer::of_card(card.to_string().as_bytes(), "", |it| it.agent_path(None, None).into())
}

fn base() -> BaseUrl {
    "https://pub.test/x".parse().unwrap()
}

fn widened(card: Value) -> Value {
    parse(&offer(&card).unwrap().add_to_card(card.to_string().as_bytes(), &base(), true).unwrap())
}

fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({"url": url, "protocolBinding": binding, "protocolVersion": version})
}

#[test]
fn a_card_of_0_3_lists_its_own_interface_first_whatever_version_it_claims() {
    let card = widened(json!({
        "url": "http://a/rpc", "protocolVersion": "1.0.0", "signatures": [{}],
        "supportsAuthenticatedExtendedCard": true, "security": [{"key": []}],
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "K"}},
    }));
    let interfaces = [
        interface("http://a/rpc", "JSONRPC", "0.3"),
        interface("https://pub.test/x/kynomesh/jsonrpc", "JSONRPC", "1.0"),
        interface("https://pub.test/x/kynomesh/rest", "HTTP+JSON", "1.0"),
        interface(&base().grpc_target(), "GRPC", "1.0"),
    ];
    assert_eq!(card["supportedInterfaces"], json!(interfaces));
    assert_eq!(
        card["securitySchemes"]["key"]["apiKeySecurityScheme"],
        json!({"location": "header", "name": "K"})
    );
    assert_eq!(card["securityRequirements"], json!([{"schemes": {"key": {"list": []}}}]));
    assert_eq!(
        [&card["url"], &card["capabilities"]["extendedAgentCard"]],
        [&json!("http://a/rpc"), &json!(true)]
    );
    assert!(card.get("additionalInterfaces").or(card.get("signatures")).is_none());
}

#[test]
fn a_card_of_1_0_gets_all_that_0_3_requires_and_its_tenant_on_each_interface_of_1_0() {
    let own =
        json!({"url": "a:1", "protocolBinding": "GRPC", "protocolVersion": "1.0", "tenant": "t"});
    let card = widened(json!({
        "supportedInterfaces": [own], "skills": [{"id": "s"}], "securityRequirements": [{"schemes": {"o": {}}}],
        "securitySchemes": {"o": {"oauth2SecurityScheme": {"flows": {"password": {"tokenUrl": "u"}}}}},
    }));
    let interfaces = card["supportedInterfaces"].as_array().unwrap();
    let tenants: Vec<_> = interfaces.iter().map(|it| it["tenant"].as_str()).collect();
    assert_eq!(tenants, [Some("t"), Some("t"), Some("t"), None]);
    assert_eq!(card["url"], "https://pub.test/x/kynomesh/jsonrpc");
    assert_eq!((&card["skills"][0]["tags"], &card["defaultInputModes"]), (&json!([]), &json!([])));
    assert_eq!(
        (&card["security"], &card["securitySchemes"]["o"]["type"]),
        (&json!([{"o": []}]), &json!("oauth2"))
    );
    assert_eq!(
        card["securitySchemes"]["o"]["flows"]["password"],
        json!({"tokenUrl": "u", "scopes": {}})
    );

    let in_protobuf =
        offer(&json!({"supportedInterfaces": [own]})).unwrap().add_to_protobuf(&[], &base());
    let in_protobuf = decode_grpc(Operation::GetExtendedCard, Version::V1_0, &in_protobuf.unwrap());
    assert_eq!(
        in_protobuf.unwrap()["supportedInterfaces"],
        json!(card["supportedInterfaces"].as_array().unwrap()[1..])
    );
}

#[test]
fn only_a_dialect_that_the_agent_lacks_is_translated_and_within_its_version_if_it_can_be() {
    let card = json!({"url": "http://a/old", "supportedInterfaces": [interface("http://a/rest", "HTTP+JSON", "1.0")]});
    let (offer, headers) = (offer(&card).unwrap(), HeaderMap::new());
    let path_for = |dialect: Dialect, operation, path| {
        let endpoint =
            Endpoint { binding: Some(dialect.binding()), version: dialect.version(), operation };
        offer.upstream_for(endpoint, path, &headers).map(|it| it.path.as_str())
    };
    use Operation::{GetTask, Unknown};
    assert_eq!(path_for(JsonRpc0_3, GetTask, "/old"), None);
    assert_eq!(path_for(Rest, GetTask, "/rest/tasks/t"), None);
    assert_eq!(path_for(JsonRpc, Unknown, "/old"), None, "it may be an extension's method");
    assert_eq!(path_for(Grpc, GetTask, "/a2a.v1.A2AService/GetTask"), None);
    assert_eq!(path_for(JsonRpc, GetTask, "/old"), Some("/rest"));
    assert_eq!(path_for(JsonRpc, Unknown, "/kynomesh/jsonrpc"), Some("/rest"));
    assert_eq!(path_for(Grpc, GetTask, "/lf.a2a.v1.A2AService/GetTask"), Some("/rest"));
    assert_eq!(path_for(JsonRpc0_3, GetTask, "/kynomesh/jsonrpc"), Some("/old"));
}

#[test]
fn nothing_is_offered_for_an_agent_that_has_no_dialect() {
    assert!(offer(&json!({"url": "a:1", "preferredTransport": "CARRIER"})).is_none());
    assert!(offer(&json!({"error": "starting"})).is_none());
}

#[test]
fn a_client_that_names_1_0_gets_nothing_of_0_3_but_its_interface() {
    let card =
        json!({"url": "http://a/", "securitySchemes": {"k": {"type": "http", "scheme": "bearer"}}});
    let card = parse(
        &offer(&card).unwrap().add_to_card(card.to_string().as_bytes(), &base(), false).unwrap(),
    );
    assert_eq!(
        card["securitySchemes"],
        json!({"k": {"httpAuthSecurityScheme": {"scheme": "bearer"}}})
    );
    assert_eq!(
        (card.get("url"), &card["supportedInterfaces"][0]),
        (None, &interface("http://a/", "JSONRPC", "0.3"))
    );
}
