//! `SendMessage` and `GetTask`: turns, ids, history and timestamps (§3.1.1, §3.2, §3.4, §5.6).

use serde_json::{Value, json};

use super::client::{Client, NEVER_FINISH, follow_up, id_of, message, state};
use crate::support::*;

on_each_binding!(
    a_send_waits_for_the_task_and_its_artifact,
    return_immediately_leaves_the_task_running,
    a_task_that_asked_is_completed_by_the_answer,
    a_context_is_made_or_kept,
    an_unknown_task_is_not_found,
    a_context_that_is_not_the_tasks_is_refused,
    a_finished_task_takes_no_message,
    a_running_task_takes_no_message,
    history_length_keeps_the_latest_messages,
    timestamps_are_utc_in_milliseconds,
);

const SENDS: [&str; 2] = ["SendMessage", "SendStreamingMessage"];

async fn a_send_waits_for_the_task_and_its_artifact(binding: Binding) {
    let client = Client::start(binding, &["--work-time=50ms", "--name=parrot"]).await;
    let task = client.send(message("hello")).await;
    assert_eq!(state(&task), "COMPLETED");
    let [artifact] = &task["artifacts"].as_array().unwrap()[..] else { panic!("{task}") };
    assert!(artifact["artifactId"].is_string());
    assert_eq!(artifact["name"], "parrot");
    assert_eq!(artifact["parts"], json!([{"text": "hello"}]));
    assert_eq!(client.get(&task).await, task);
}

async fn return_immediately_leaves_the_task_running(binding: Binding) {
    let client = Client::start(binding, &["--work-time=50ms"]).await;
    let task = client.submit("hello").await;
    assert!(["SUBMITTED", "WORKING"].contains(&state(&task)), "{task}");
    until("the task to complete", async || state(&client.get(&task).await) == "COMPLETED").await;
}

async fn a_task_that_asked_is_completed_by_the_answer(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let asked = client.send(message("ask")).await;
    assert_eq!(state(&asked), "INPUT_REQUIRED");
    let question = &asked["status"]["message"];
    assert_eq!(question["role"], "ROLE_AGENT");
    assert_eq!((&question["taskId"], &question["contextId"]), (&asked["id"], &asked["contextId"]));

    // The answer names no context, so the agent has to take the task's.
    let done = client.send(follow_up("hello", &asked)).await;
    assert_eq!(state(&done), "COMPLETED");
    assert_eq!((&done["id"], &done["contextId"]), (&asked["id"], &asked["contextId"]));
    assert_eq!(done["artifacts"][0]["parts"][0]["text"], "hello");
}

async fn a_context_is_made_or_kept(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let (first, other) = (client.send(message("a")).await, client.send(message("b")).await);
    assert_ne!(first["contextId"], other["contextId"]);
    for context in [first["contextId"].as_str().unwrap(), "chosen-by-the-client"] {
        let mut params = message("c");
        params["message"]["contextId"] = context.into();
        let next = client.send(params).await;
        assert_eq!(next["contextId"], context);
        assert_ne!(next["id"], first["id"]);
    }
}

async fn an_unknown_task_is_not_found(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let task = json!({"id": "unknown"});
    for method in SENDS {
        assert_eq!(client.call(method, follow_up("hello", &task)).await, Err("TASK_NOT_FOUND"));
    }
    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        assert_eq!(client.call(method, id_of(&task)).await, Err("TASK_NOT_FOUND"), "{method}");
    }
}

async fn a_context_that_is_not_the_tasks_is_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let asked = client.send(message("ask")).await;
    let mut params = follow_up("hello", &asked);
    params["message"]["contextId"] = "another".into();
    for method in SENDS {
        assert_eq!(client.call(method, params.clone()).await, Err("INVALID_PARAMS"));
    }
    assert_eq!(client.get(&asked).await, asked);
}

async fn a_finished_task_takes_no_message(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let completed = client.send(message("hello")).await;
    let asked = client.send(message("ask")).await;
    let canceled = client.call("CancelTask", id_of(&asked)).await.unwrap();
    for task in [completed, canceled] {
        for method in SENDS {
            let result = client.call(method, follow_up("more", &task)).await;
            assert_eq!(result, Err("UNSUPPORTED_OPERATION"));
        }
        assert_eq!(client.get(&task).await, task);
    }
}

async fn a_running_task_takes_no_message(binding: Binding) {
    let client = Client::start(binding, &[NEVER_FINISH]).await;
    let task = client.submit("hello").await;
    for method in SENDS {
        let result = client.call(method, follow_up("more", &task)).await;
        assert_eq!(result, Err("UNSUPPORTED_OPERATION"));
    }
    assert_eq!(history(&client.get(&task).await), ["hello"]);
}

async fn history_length_keeps_the_latest_messages(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let all = ["ask", "What shall I echo?", "hello"];
    for (length, expected) in [(0, &all[3..]), (1, &all[2..]), (2, &all[1..]), (9, &all[..])] {
        for method in SENDS {
            let asked = client.send(message("ask")).await;
            let mut params = follow_up("hello", &asked);
            params["configuration"] = json!({"historyLength": length});
            let sent = client.call(method, params).await.unwrap();
            assert_eq!(history(&sent["task"]), expected, "{method}");

            let get = json!({"id": asked["id"], "historyLength": length});
            assert_eq!(history(&client.call("GetTask", get).await.unwrap()), expected);
            let list = json!({"contextId": asked["contextId"], "historyLength": length});
            let page = client.call("ListTasks", list).await.unwrap();
            assert_eq!(history(&page["tasks"][0]), expected);
            assert_eq!(history(&client.get(&asked).await), all);
        }
    }
}

async fn timestamps_are_utc_in_milliseconds(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let events = client.open("SendStreamingMessage", message("hello")).await.remaining().await;
    let task = client.get(&events[0]["task"]).await;
    let stamped = [&events[0]["task"], &events[1]["statusUpdate"], &task];
    let times = stamped.map(|it| {
        let text = it["status"]["timestamp"].as_str().unwrap();
        assert!(text.ends_with('Z') && text.len() <= "2026-01-01T00:00:00.000Z".len(), "{text}");
        humantime::parse_rfc3339(text).unwrap()
    });
    assert!(times.is_sorted());
}

/// The text of each message in a task's history. An empty history has to be left out.
fn history(task: &Value) -> Vec<&str> {
    assert!(task["id"].is_string() && task["history"] != json!([]), "{task}");
    let messages = task["history"].as_array().into_iter().flatten();
    messages.map(|it| it["parts"][0]["text"].as_str().unwrap()).collect()
}
