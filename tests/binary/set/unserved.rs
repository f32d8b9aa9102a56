//! The ways in which callers go unserved, as the daemon shows them.

use http::Response;
use kynomesh_api::VerdictState::{self, Failing, Healthy, Refusing};
use kynomesh_daemon::Summary;
use serde_json::{Value, json};

use crate::support::*;

/// Waits until the daemon has counted exactly these, and for the verdict.
pub(super) async fn until_unserved(
    group: &Group,
    expected: &[(&str, u64)],
    state: VerdictState,
) -> Summary {
    let is_it = |agent: &Summary| {
        let counts: Vec<_> = agent.unserved.iter().map(|it| (&*it.reason, it.total)).collect();
        counts == expected && agent.verdict.as_ref().is_some_and(|it| it.state == state)
    };
    until_summary(&group.daemon_url, "a", &format!("{state:?} with {expected:?}"), is_it).await
}

fn send(group: &Group, verb: &str) -> Pending {
    start(group.brokers[0].post(&format!("/rest/message:{verb}")).body("{}"))
}

#[tokio::test]
async fn an_agent_whose_callers_give_up_is_failing_wherever_it_is_shown() {
    let gives_up = async |limit: Value| {
        let mut group = Group::with(1, limit, &[]).await;
        let mut unanswered = Vec::new();
        for verb in ["send", "send", "stream"] {
            let _call = send(&group, verb);
            unanswered.push(group.next().await.1);
        }
        let call = send(&group, "stream");
        let stream = group.next().await.1.stream();
        stream.send(": ping\n\n").await;
        call.head().await.expect(b": ping\n\n").await;
        until_unserved(&group, &[("CALLER_LEFT", 4)], Failing).await;

        let status = kynomesh(&["status", "--check", "--daemon", &group.daemon_url]).output();
        let (code, table) = status.map(|it| (it.status.code(), it.stdout)).unwrap();
        let table = String::from_utf8(table).unwrap();
        let has_row =
            table.lines().any(|it| it.split_whitespace().take(3).eq(["a", "4", "CALLER_LEFT"]));
        assert!(code == Some(1) && has_row, "{table}");
        assert!(table.contains("a is failing: 4 of the last 4 calls were given up"), "{table}");
        let metrics = fetch(plain_client().get(format!("{}/metrics", group.daemon_url))).await;
        let series = r#"daemon_unserved_calls_total{agentdeploy="a",reason="CALLER_LEFT"}"#;
        assert_eq!(sum_of(metrics.text(), series), 4.0);
    };
    tokio::join!(gives_up(json!({})), gives_up(json!({"maxInFlight": 9, "countTasks": true})));
}

#[tokio::test]
async fn dropped_streams_and_mistakes_among_good_calls_leave_an_agent_healthy() {
    let mut group = Group::of(1).await;
    let working = Binding::Rest.event(WORKING);
    let mut streams = Vec::new();
    for _ in 0..5 {
        group.serve(group.send(0, json!({})), &json!({"message": {"parts": []}})).await;
        let call = send(&group, "send");
        group.next().await.1.answer(Response::builder().status(400), "{}");
        call.answer().await;
    }
    for _ in 0..5 {
        let call = send(&group, "stream");
        let stream = group.next().await.1.stream();
        stream.send(working.clone()).await;
        streams.push((call.head().await, stream));
        streams.last_mut().unwrap().0.expect(&working).await;
    }
    for (reply, stream) in streams {
        drop(reply);
        stream.closed().await;
    }
    // Once this one is counted, all before it are.
    group.agents[0].serve("/rest/message:send", Response::builder().status(401), "");
    send(&group, "send").answer().await;
    until_unserved(&group, &[("AGENT_ERROR", 5), ("AGENT_DENIED", 1)], Healthy).await;
}

#[tokio::test]
async fn an_agent_that_answers_every_send_with_an_error_is_failing() {
    let fails = async |fault: &str, method: &str, words: &str| {
        let set = Set::of(&[sample("a", &[fault], json!({"max": 1}))]).await;
        set.until_verdict("a", Healthy, "").await;
        let message = json!({"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]});
        let call =
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}});
        for _ in 0..5 {
            let request = plain_client().post(format!("{}/a2a/jsonrpc", set.entry));
            assert_eq!(fetch(request.header("a2a-version", "1.0").json(&call)).await.status, 200);
        }
        set.until_verdict("a", Failing, words).await;
    };
    tokio::join!(
        fails("--fault=unknown-method", "SendMessage", "5 calls got an error from the agent"),
        fails("--fault=stream-error", "SendStreamingMessage", "5 of the last 5 calls"),
    );
}

#[tokio::test]
async fn a_caller_at_its_limit_is_counted_once_on_whichever_replica() {
    let mut group = Group::with(2, json!({"perCaller": {"maxInFlight": 1}}), &[]).await;
    let (_call, _exchange) = (send(&group, "send"), group.next().await);
    for broker in [0, 1].repeat(5) {
        fetch(group.send(broker, json!({}))).await.assert_fault(
            Binding::Rest,
            429,
            "CALLER_AT_LIMIT",
        );
    }
    let agent = until_unserved(&group, &[("CALLER_AT_LIMIT", 10)], Refusing).await;
    assert!(agent.verdict.unwrap().cause.contains("refused at rateLimit.perCaller"));
}

#[tokio::test]
async fn callers_who_give_up_in_the_queue_are_counted_as_that_and_nothing_else() {
    let gives_up = async |counts_tasks: bool| {
        let queue = json!({"maxWaitSeconds": 600});
        let limit = json!({"maxInFlight": 1, "countTasks": counts_tasks, "queue": queue});
        let mut group = Group::with(1, limit, &[]).await;
        let (_call, _exchange) = (send(&group, "send"), group.next().await);
        let waiting = [(); 3].map(|()| send(&group, "send"));
        until("the queue", async || group.metric("broker_queue_length").await == [3.0]).await;
        drop(waiting);
        until_unserved(&group, &[("CALLER_LEFT_QUEUE", 3)], Refusing).await;
    };
    tokio::join!(gives_up(false), gives_up(true));
}
