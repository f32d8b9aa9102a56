//! How calls turn out, in the metrics, the access log and traces.

use http::Response;
use serde_json::json;

use crate::support::*;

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
    let logged = json!(fields.map(|it| &refused[it]));
    assert_eq!(logged, json!(["SendStreamingMessage", 429, "error", null, null]));
    assert_eq!(broker.process.lines_with("secret"), [""; 0]);
}

#[tokio::test]
async fn a_task_in_an_unknown_state_has_neither_failed_nor_ended() {
    let (broker, mut agent) = brokered(&[]).await;
    for state in ["unknown", "TASK_STATE_UNSPECIFIED"] {
        let call = start(broker.jsonrpc("SendMessage"));
        let body = json!({"result": {"task": {"status": {"state": state}}}});
        agent.next().await.answer(Response::builder(), body.to_string());
        call.answer().await;
    }
    assert_eq!(broker.metric(&series(Binding::JsonRpc, "unknown")).await, 2.0);
}

#[tokio::test]
async fn a_refusal_that_a_setting_causes_is_counted_and_recorded_and_warned_of_once() {
    for (flag, path, reason) in
        [("--no-passthrough", "/docs", "NOT_A2A"), ("--require-tls", CARD, "TLS_REQUIRED")]
    {
        let (broker, _agent) = brokered(&[flag, "--access-log"]).await;
        for _ in 0..3 {
            fetch(broker.get(path)).await;
        }
        assert_eq!(broker.errors(reason).await, 3.0);
        assert_eq!(broker.metric("broker_errors_total").await, 3.0);
        let lines = broker.stop_and_find(reason).await;
        let count = |text| lines.iter().filter(|line| line.contains(text)).count();
        assert_eq!((count("\"call\""), count(flag)), (3, 1), "{lines:?}");
    }
}

const COLLECTOR: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:1");

#[tokio::test]
async fn no_setting_for_traces_stops_traffic() {
    for variable in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "pigeon"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "not a URL"),
    ] {
        let broker = Broker::with_variables(&[], &[COLLECTOR, variable]).await;
        let mut agent = Agent::start(&broker.agent_socket());
        broker.pass(&mut agent, broker.call(Binding::JsonRpc)).await;
        if let ("OTEL_EXPORTER_OTLP_CERTIFICATE", file) = variable {
            assert_eq!(broker.process.logged(file).await["level"], "WARN");
        }
    }
}

#[tokio::test]
async fn all_of_the_trace_state_goes_on_with_its_own_trace_and_none_without() {
    let plaintext = (COLLECTOR.0, "http://127.0.0.1:1");
    let broker = Broker::with_variables(&[], &[plaintext]).await;
    let mut agent = Agent::start(&broker.agent_socket());
    let valid = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (parent, expected) in [(valid, &["a=1,b=2,c=3"][..]), ("00-invalid", &[])] {
        let request = broker.get("/page").header("traceparent", parent);
        let _call = start(request.header("tracestate", "a=1, b=2").header("tracestate", "c=3"));
        let exchange = agent.next().await;
        assert_eq!(Vec::from_iter(exchange.request.headers().get_all("tracestate")), expected);
    }
}
