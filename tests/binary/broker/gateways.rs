//! A gateway's forwarded headers count only if it is trusted.

use crate::support::*;

async fn card_through_a_gateway(broker: &Broker) -> Answer {
    fetch(broker.get(CARD).header("host", "pub.test").header("x-forwarded-proto", "https")).await
}

#[tokio::test]
async fn a_trusted_proxy_names_the_scheme_and_the_host_for_cards_and_for_the_agent() {
    let flags = ["--trusted-proxies=192.0.2.1,127.0.0.0/8", "--service-name=agent.svc"];
    let (broker, mut agent) = brokered(&flags).await;
    let served = card_through_a_gateway(&broker).await.json();
    assert_eq!(served, card("https://pub.test", "pub.test:443"));

    let _call = start(broker.get("/page").header("forwarded", "proto=https;host=other.test"));
    let exchange = agent.next().await;
    let headers = exchange.request.headers();
    let forwarded = [&headers["x-forwarded-proto"], &headers["x-forwarded-host"]];
    assert_eq!(forwarded, ["https", "other.test"]);
}

#[tokio::test]
async fn any_other_callers_headers_are_ignored_with_one_hint() {
    for flags in [&[][..], &["--trusted-proxies=192.0.2.0/24"]] {
        let (broker, _agent) = brokered(flags).await;
        for _ in 0..2 {
            let served = card_through_a_gateway(&broker).await;
            assert_eq!(served.json(), card("http://pub.test", "pub.test:80"));
        }
        assert_eq!(broker.stop_and_find("--trusted-proxies").await.len(), 1);
    }
}
