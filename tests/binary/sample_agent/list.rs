//! `ListTasks` (§3.1.4).

use serde_json::{Value, json};

use super::client::{Client, follow_up, message};
use crate::support::*;

on_each_binding!(
    an_empty_page_has_every_required_field,
    the_task_updated_last_comes_first,
    tasks_are_filtered_by_context_and_state,
    empty_filters_match_every_task,
    the_time_filter_includes_its_own_instant,
    new_tasks_do_not_shift_later_pages,
    a_page_has_fifty_tasks_unless_asked_otherwise,
    a_page_size_out_of_bounds_is_refused,
    a_token_from_elsewhere_is_refused,
    artifacts_are_listed_only_on_request,
);

async fn list(client: &Client, params: Value) -> Value {
    client.call("ListTasks", params).await.unwrap()
}

fn ids(page: &Value) -> Vec<&Value> {
    page["tasks"].as_array().unwrap().iter().map(|task| &task["id"]).collect()
}

async fn an_empty_page_has_every_required_field(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let expected = json!({"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0});
    assert_eq!(list(&client, json!({})).await, expected);
}

async fn the_task_updated_last_comes_first(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let a = client.send(message("a")).await;
    let b = client.send(message("ask")).await;
    let c = client.send(message("c")).await;
    assert_eq!(ids(&list(&client, json!({})).await), [&c["id"], &b["id"], &a["id"]]);
    client.send(follow_up("b", &b)).await;
    assert_eq!(ids(&list(&client, json!({})).await), [&b["id"], &c["id"], &a["id"]]);
}

async fn tasks_are_filtered_by_context_and_state(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut tasks = Vec::new();
    for (context, text) in [("x", "hello"), ("x", "ask"), ("y", "ask")] {
        let mut params = message(text);
        params["message"]["contextId"] = context.into();
        tasks.push(client.send(params).await);
    }
    let waiting = "TASK_STATE_INPUT_REQUIRED";
    for (filter, expected) in [
        (json!({"contextId": "x"}), &tasks[..2]),
        (json!({"status": waiting}), &tasks[1..]),
        (json!({"contextId": "x", "status": waiting}), &tasks[1..2]),
    ] {
        let page = list(&client, filter).await;
        assert_eq!(page["totalSize"], expected.len());
        assert!(expected.iter().all(|task| ids(&page).contains(&&task["id"])), "{page}");
        assert_eq!(ids(&page).len(), expected.len());
    }
}

/// Protobuf cannot tell an empty field from an absent one, and the bindings have to agree (§5.1).
async fn empty_filters_match_every_task(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let task = client.send(message("hello")).await;
    let filter = json!({"contextId": "", "status": "TASK_STATE_UNSPECIFIED", "pageToken": ""});
    assert_eq!(ids(&list(&client, filter).await), [&task["id"]]);
}

async fn the_time_filter_includes_its_own_instant(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let early = client.send(message("early")).await;
    let mut late = Value::Null;
    until("a later timestamp", async || {
        late = client.send(message("late")).await;
        late["status"]["timestamp"] != early["status"]["timestamp"]
    })
    .await;
    let page = list(&client, json!({"statusTimestampAfter": late["status"]["timestamp"]})).await;
    assert_eq!(page["tasks"][0]["id"], late["id"]);
    assert_eq!(page["totalSize"], 1);
}

async fn new_tasks_do_not_shift_later_pages(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut made = Vec::new();
    for _ in 0..4 {
        made.push(client.send(message("hello")).await["id"].take());
    }
    let first = list(&client, json!({"pageSize": 2})).await;
    assert_eq!(ids(&first), [&made[3], &made[2]]);
    assert_eq!((&first["pageSize"], &first["totalSize"]), (&2.into(), &4.into()));

    client.send(message("new")).await;
    let last = list(&client, json!({"pageSize": 2, "pageToken": first["nextPageToken"]})).await;
    assert_eq!(ids(&last), [&made[1], &made[0]]);
    assert_eq!((&last["nextPageToken"], &last["totalSize"]), (&"".into(), &5.into()));
}

async fn a_page_has_fifty_tasks_unless_asked_otherwise(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    for _ in 0..51 {
        client.send(message("hello")).await;
    }
    for (params, count) in
        [(json!({}), 50), (json!({"pageSize": 1}), 1), (json!({"pageSize": 100}), 51)]
    {
        let page = list(&client, params).await;
        assert_eq!(ids(&page).len(), count);
        assert_eq!(page["nextPageToken"] == "", count == 51);
    }
}

async fn a_page_size_out_of_bounds_is_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    // ProtoJSON also lets a number be a string, and a field have its protobuf name.
    let mut requests = Vec::from([-1, 0, 101].map(|size| json!({"pageSize": size})));
    requests.push(json!({"pageSize": "0"}));
    requests.extend((binding == Binding::JsonRpc).then(|| json!({"page_size": 0})));
    for params in requests {
        let result = client.call("ListTasks", params.clone()).await;
        assert_eq!(result, Err("INVALID_PARAMS"), "{params}");
    }
}

async fn a_token_from_elsewhere_is_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let result = client.call("ListTasks", json!({"pageToken": "not-a-token"})).await;
    assert_eq!(result, Err("INVALID_PARAMS"));
}

async fn artifacts_are_listed_only_on_request(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut task = client.send(message("hello")).await;
    assert_eq!(list(&client, json!({"includeArtifacts": true})).await["tasks"][0], task);
    task.as_object_mut().unwrap().remove("artifacts").unwrap();
    for params in [json!({}), json!({"includeArtifacts": false})] {
        assert_eq!(list(&client, params).await["tasks"][0], task);
    }
}
