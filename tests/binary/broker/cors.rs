//! A page can read the broker's errors, if the agent allows its origin.

use http::{Method, Response};

use crate::support::*;

const PAGE: &str = "https://page.test";

#[tokio::test]
async fn a_refusal_repeats_what_the_agent_said_to_the_preflight() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let _holder = broker.open(&mut agent, Binding::Rest).await;
    let preflight = start(broker.request(Method::OPTIONS, "/rpc").header("origin", PAGE));
    let allowed = Response::builder()
        .header("access-control-allow-origin", PAGE)
        .header("access-control-allow-credentials", "true");
    agent.next().await.answer(allowed, "");
    preflight.answer().await;

    let refused = fetch(broker.call(Binding::JsonRpc).header("origin", PAGE)).await;
    refused.assert_fault(Binding::JsonRpc, 429, "OVERLOADED");
    assert_eq!(refused.headers["access-control-allow-origin"], PAGE);
    assert_eq!(refused.headers["access-control-allow-credentials"], "true");
    assert_eq!(refused.headers["access-control-expose-headers"], "retry-after");
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn a_broker_that_has_seen_no_preflight_asks_the_agent_and_allows_no_more_than_it() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let _holder = broker.open(&mut agent, Binding::Rest).await;
    agent.serve("/rpc", Response::builder().header("access-control-allow-origin", PAGE), "");
    for (origin, expected) in [(PAGE, Some(PAGE)), ("https://other.test", None)] {
        let refused = fetch(broker.call(Binding::JsonRpc).header("origin", origin)).await;
        let allowed = refused.headers.get("access-control-allow-origin");
        assert_eq!(refused.status, 429);
        assert_eq!(allowed.map(|it| it.to_str().unwrap()), expected);
        assert!(!refused.headers.contains_key("access-control-allow-credentials"));
    }
}

#[tokio::test]
async fn a_refusal_from_the_queue_or_at_a_callers_limit_has_the_agents_policy_too() {
    let queue = ["--max-in-flight=1", "--queue-seconds=1"];
    for flags in [&queue[..], &["--max-in-flight-per-caller=1"]] {
        let (broker, mut agent) = brokered(flags).await;
        let _holder = broker.open(&mut agent, Binding::Rest).await;
        agent.serve("/rpc", Response::builder().header("access-control-allow-origin", PAGE), "");
        let refused = fetch(broker.call(Binding::JsonRpc).header("origin", PAGE)).await;
        assert_eq!(refused.status, 429);
        assert_eq!(refused.headers["access-control-allow-origin"], PAGE);
    }
}

#[tokio::test]
async fn a_page_without_cookies_can_read_that_the_agent_is_down() {
    let broker = Broker::start(&[]).await;
    let refused = fetch(broker.call(Binding::JsonRpc).header("origin", PAGE)).await;
    refused.assert_fault(Binding::JsonRpc, 503, "AGENT_UNREACHABLE");
    assert_eq!(refused.headers["access-control-allow-origin"], PAGE);
    assert!(!refused.headers.contains_key("access-control-allow-credentials"));
}
