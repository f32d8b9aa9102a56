//! `A2A-Version` (§3.6).

use reqwest::RequestBuilder;
use serde_json::json;
use tonic::transport::Endpoint;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::client::{Client, message, state};
use crate::support::*;

on_each_binding!(every_operation_refuses_another_version, a_patch_number_is_ignored);

async fn every_operation_refuses_another_version(binding: Binding) {
    let mut client = Client::start(binding, &[]).await;
    let (task, config) = (json!({"id": "a"}), json!({"taskId": "a", "id": "b"}));
    let calls = [
        ("SendMessage", &message("hello")),
        ("SendStreamingMessage", &message("hello")),
        ("GetTask", &task),
        ("ListTasks", &json!({})),
        ("CancelTask", &task),
        ("SubscribeToTask", &task),
        ("CreateTaskPushNotificationConfig", &config),
        ("GetTaskPushNotificationConfig", &config),
        ("ListTaskPushNotificationConfigs", &config),
        ("DeleteTaskPushNotificationConfig", &config),
        ("GetExtendedAgentCard", &json!({})),
    ];
    // A version that is absent or empty means 0.3.
    for version in [None, Some(""), Some("0.3"), Some("1.1"), Some("1.01"), Some("2.0"), Some("x")]
    {
        client.version = version;
        for (method, params) in calls {
            let result = client.call(method, params.clone()).await;
            assert_eq!(result, Err("VERSION_NOT_SUPPORTED"), "{method} with {version:?}");
        }
    }
}

async fn a_patch_number_is_ignored(binding: Binding) {
    let mut client = Client::start(binding, &[]).await;
    client.version = Some("1.0.7");
    assert_eq!(state(&client.send(message("hello")).await), "COMPLETED");
}

#[tokio::test]
async fn over_http_the_version_may_be_in_the_query() {
    for binding in [Binding::JsonRpc, Binding::Rest] {
        let mut client = Client::start(binding, &[]).await;
        client.version = None;
        for (version, error) in [("1.0", None), ("0.3", Some("VERSION_NOT_SUPPORTED"))] {
            let (http, request) = client.request("SendMessage", message("hello")).build_split();
            let mut request = request.unwrap();
            request.url_mut().set_query(Some(&format!("A2A-Version={version}")));
            let request = RequestBuilder::from_parts(http, request);
            let result = client.execute("SendMessage", request).await.next().await.unwrap();
            assert_eq!(result.err(), error, "{binding:?}");
        }
    }
}

#[tokio::test]
async fn health_checks_need_no_version() {
    let agent = Client::start(Binding::Grpc, &[]).await;
    let http = plain_client().get(format!("{}/healthz", agent.http_url));
    assert!(fetch(http).await.is_ok());
    let channel = Endpoint::new(agent.grpc_url.clone()).unwrap().connect_lazy();
    HealthClient::new(channel).check(HealthCheckRequest::default()).await.unwrap();
}
