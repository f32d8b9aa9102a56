//! The cards, and the operations that they do and do not declare (§3.3.4, §5.2).

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, message};
use crate::support::*;

on_each_binding!(push_notifications_are_refused, the_extended_card_adds_a_skill);

async fn public_card(client: &Client) -> Value {
    fetch(client.http(Method::GET, "/.well-known/agent-card.json")).await.json()
}

#[tokio::test]
async fn the_card_declares_three_bindings_and_needs_no_version() {
    let mut client = Client::start(Binding::Rest, &[]).await;
    client.version = None;
    let card = public_card(&client).await;
    let expected = [
        ("JSONRPC", format!("{}/a2a/jsonrpc", client.http_url)),
        ("HTTP+JSON", format!("{}/a2a/rest", client.http_url)),
        ("GRPC", client.grpc_url.replace("http://", "")),
    ]
    .map(|(name, url)| json!({"url": url, "protocolBinding": name, "protocolVersion": "1.0"}));
    assert_eq!(card["supportedInterfaces"], json!(expected));
    let expected =
        json!({"streaming": true, "pushNotifications": false, "extendedAgentCard": true});
    assert_eq!(card["capabilities"], expected);
    for field in ["defaultInputModes", "defaultOutputModes"] {
        assert_eq!(card[field], json!(["text/plain"]));
    }
    let skill = &card["skills"][0];
    let texts = ["name", "description", "version"].map(|field| &card[field]);
    for text in texts.into_iter().chain(["id", "name", "description"].map(|field| &skill[field])) {
        assert!(text.as_str().is_some_and(|it| !it.is_empty()), "{card}");
    }
    assert!(skill["tags"][0].is_string());
}

async fn push_notifications_are_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let task = client.send(message("ask")).await;
    let webhook = format!("{}/webhook", client.http_url);
    let config = json!({"taskId": task["id"], "id": "a"});
    let mut send = message("hello");
    send["configuration"] = json!({"taskPushNotificationConfig": {"url": webhook}});
    for (method, params) in [
        ("CreateTaskPushNotificationConfig", json!({"taskId": task["id"], "url": webhook})),
        ("GetTaskPushNotificationConfig", config.clone()),
        ("ListTaskPushNotificationConfigs", json!({"taskId": task["id"]})),
        ("DeleteTaskPushNotificationConfig", config),
        ("SendMessage", send.clone()),
        ("SendStreamingMessage", send),
    ] {
        let result = client.call(method, params).await;
        assert_eq!(result, Err("PUSH_NOTIFICATION_NOT_SUPPORTED"), "{method}");
    }
    // A refused send leaves no task behind.
    assert_eq!(client.call("ListTasks", json!({})).await.unwrap()["totalSize"], 1);
}

async fn the_extended_card_adds_a_skill(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut card = client.call("GetExtendedAgentCard", json!({})).await.unwrap();
    assert_eq!(card["skills"].as_array_mut().unwrap().pop().unwrap()["id"], "ask");
    assert_eq!(card, public_card(&client).await);
}
