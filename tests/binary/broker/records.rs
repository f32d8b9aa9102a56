//! How calls turn out, in the metrics and in the access log.

use http::Response;
use serde_json::json;

use crate::support::{
    broker::brokered,
    caller::{Binding, start},
    until,
};

fn series(binding: Binding, outcome: &str) -> String {
    binding.series("broker_task_outcomes_total").replace('{', &format!("{{outcome=\"{outcome}\","))
}

#[tokio::test]
async fn each_send_is_counted_once_by_what_its_reply_says() {
    let (broker, mut agent) = brokered(&[]).await;
    let task = |state: &str| json!({"result": {"task": {"status": {"state": state}}}});
    for (method, status, body, outcome) in [
        ("GetTask", 200, task("TASK_STATE_COMPLETED"), None),
        ("SendMessage", 200, task("TASK_STATE_COMPLETED"), Some("completed")),
        ("SendMessage", 200, json!({"result": {"message": {}}}), Some("completed")),
        ("message/send", 200, task("rejected"), Some("failed")),
        ("SendMessage", 200, task("TASK_STATE_CANCELED"), Some("canceled")),
        ("SendMessage", 200, task("TASK_STATE_INPUT_REQUIRED"), Some("interrupted")),
        ("SendMessage", 200, task("TASK_STATE_WORKING"), Some("running")),
        ("SendMessage", 200, json!({"error": {"code": -32603}}), Some("error")),
        ("SendMessage", 500, json!({}), Some("error")),
    ] {
        let series =
            outcome.map_or("broker_task_outcomes_total".into(), |it| series(Binding::JsonRpc, it));
        let (before, call) = (broker.metric(&series).await, start(broker.jsonrpc(method)));
        let mut exchange = agent.next().await;
        exchange.body().await;
        exchange.answer(Response::builder().status(status), body.to_string());
        call.answer().await;
        assert_eq!(broker.metric(&series).await - before, f64::from(outcome.is_some()), "{body}");
    }
    assert_eq!(broker.metric("broker_task_outcomes_total").await, 8.0);

    let (reply, stream) = broker.open(&mut agent, Binding::Grpc).await;
    stream.end_with(&[("grpc-status", "13")]).await;
    reply.rest().await;
    let (reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    stream.abort().await;
    reply.rest().await;
    let left = start(broker.call(Binding::Rest));
    let _exchange = (agent.next().await, drop(left));
    for (binding, outcome) in
        [(Binding::Grpc, "error"), (Binding::Rest, "error"), (Binding::Rest, "unknown")]
    {
        until(outcome, async || broker.metric(&series(binding, outcome)).await == 1.0).await;
    }
}

#[tokio::test]
async fn the_access_log_has_each_call_and_no_secret() {
    let (broker, mut agent) = brokered(&["--access-log", "--max-in-flight=1"]).await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let request = broker
        .get("/rest/tasks/t%0A1?key=secret")
        .bearer_auth("secret")
        .header("traceparent", trace);
    let (call, exchange) = (start(request), agent.next().await);
    assert_eq!(exchange.request.headers()["traceparent"], trace);
    start(broker.jsonrpc("message/stream")).answer().await;
    exchange.answer(
        Response::builder(),
        r#"{"contextId":"c","status":{"state":"failed","message":"secret"}}"#,
    );
    call.answer().await;

    let (served, refused) =
        (broker.process.logged("GetTask").await, broker.process.logged("OVERLOADED").await);
    let fields = ["method", "status", "outcome", "task", "context"];
    assert_eq!(json!(fields.map(|it| &served[it])), json!(["GetTask", 200, "failed", "t\n1", "c"]));
    assert_eq!(
        json!(fields.map(|it| &refused[it])),
        json!(["SendStreamingMessage", 429, "error", null, null])
    );
    assert_eq!(broker.process.lines_with("secret"), [""; 0]);
}
