//! Telling webhooks of endings. Every URL here leads to the test's own server.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri, header::LOCATION};
use kynomesh_proto::journal::*;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    each_webhook_hears_of_an_ending_once_in_its_version,
    a_delivery_is_retried_after_a_restart_and_follows_no_redirect,
    a_private_address_is_not_dialled_and_is_counted,
);

type Posts = Arc<Mutex<Vec<(String, HeaderMap, Value)>>>;

/// Returns its port. It redirects the first post to `/moving`.
async fn receiver() -> (u16, Posts) {
    let (listener, posts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Posts::default());
    let (port, seen) = (listener.local_addr().unwrap().port(), posts.clone());
    let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
        let mut seen = seen.lock();
        let is_moved = seen.is_empty() && uri == "/moving";
        seen.push((uri.to_string(), headers, serde_json::from_str(&body).unwrap()));
        (
            if is_moved { StatusCode::TEMPORARY_REDIRECT } else { StatusCode::OK },
            [(LOCATION, "/other")],
        )
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    (port, posts)
}

fn allow_loopback(store: &mut Store) {
    store.config.settings.webhook_ranges = vec!["127.0.0.1/32".parse().unwrap()];
}

async fn each_webhook_hears_of_an_ending_once_in_its_version(mut store: Store) {
    allow_loopback(&mut store);
    let ([journal, _other], (port, posts)) = (store.start_two().await, receiver().await);
    let at = |path: &str| webhook(path, &format!("http://localhost:{port}/{path}"));
    let (token, authorization) = ("secret".into(), "Bearer key".into());
    let webhooks = vec![
        WebhookChange { token, authorization, ..at("new") },
        WebhookChange { is_0_3: true, ..at("old") },
        at("removed"),
        webhook("removed", ""),
    ];
    let finished = Change { webhooks: vec![at("finished")], ..simple("done", "COMPLETED") };
    let changes = [Change { webhooks, ..simple("t", "WORKING") }, finished, lost("t")];
    journal.write(&writer("one"), changes).await;
    until("the deliveries", async || store.count("deliveries") == 0).await;

    let mut posts = posts.lock().clone();
    posts.sort_by_key(|post| post.0.clone());
    let [(_, headers, new), (_, plain, old)] = &posts[..] else { panic!("{posts:?}") };
    assert_eq!(new["task"], journal.find("t").await);
    assert_eq!(headers["x-a2a-notification-token"], "secret");
    assert_eq!(headers["authorization"], "Bearer key");
    assert_eq!(old["status"]["state"], "failed");
    assert!(!plain.contains_key("authorization") && plain["content-type"] == "application/json");
    assert_eq!(journal.counts().await.undelivered, 0);
}

async fn a_delivery_is_retried_after_a_restart_and_follows_no_redirect(mut store: Store) {
    allow_loopback(&mut store);
    let (journal, (port, posts)) = (store.start().await, receiver().await);
    let webhooks = vec![webhook("", &format!("http://127.0.0.1:{port}/moving"))];
    journal.write(&writer("one"), [Change { webhooks, ..simple("t", "WORKING") }, lost("t")]).await;
    // While an attempt is under way, the next is due much later.
    let failed = "deliveries, tasks WHERE attempts = 1 AND due - kept_from < 25000000";
    until("the first attempt", async || store.count(failed) == 1).await;
    drop(journal);

    let _journal = store.start().await;
    until("the delivery", async || store.count("deliveries") == 0).await;
    assert_eq!(posts.lock().iter().map(|post| &post.0).collect::<Vec<_>>(), ["/moving"; 2]);
}

async fn a_private_address_is_not_dialled_and_is_counted(store: Store) {
    let (journal, (port, posts)) = (store.start().await, receiver().await);
    let hosts = ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"];
    let mut webhooks = hosts.map(|host| webhook(host, &format!("http://{host}:{port}"))).to_vec();
    webhooks.push(webhook("malformed", "no URL"));
    journal.write(&writer("one"), [Change { webhooks, ..simple("t", "WORKING") }, lost("t")]).await;
    until("the refusals", async || journal.counts().await.undelivered == 5).await;
    assert!(posts.lock().is_empty());
}
