//! A set's pattern, audited and enforced, under `kynomesh up`.

use std::fs;

use kynomesh_daemon::Summary;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::*;

/// a calls b, and b calls c. A Secret has Alice's key.
fn sequence(security: Value, key: &str) -> String {
    let agents =
        ["a", "b", "c"].map(|name| sample(name, &[&format!("--name={name}")], json!({"max": 1})));
    let spec = json!({"pattern": "Sequential", "security": security});
    with_secret(&agents, spec, json!({"alice": key}))
}

fn send(client: &Client, url: &str) -> RequestBuilder {
    let request = client.post(format!("{url}/a2a/rest/message:send")).header("a2a-version", "1.0");
    request.json(&json!({"message": message("hello", &Task::default())}))
}

async fn from_outside(set: &Set, agent: &str, key: &str) -> Answer {
    fetch(send(&plain_client(), &set.url_of(agent).await).header("x-api-key", key)).await
}

/// Calls `to` as the broker of `from` would.
async fn from_agent(set: &Set, from: &str, to: &str) -> Answer {
    let (address, name) =
        (set.url_of(to).await.replace("http://", ""), format!("{to}.broker.kynomesh.internal"));
    let client = client().identity(set.identity(from)).tls_danger_accept_invalid_certs(true);
    let client = client.resolve(&name, address.parse().unwrap()).build().unwrap();
    fetch(send(&client, &format!("https://{name}"))).await
}

#[tokio::test]
async fn under_enforce_only_the_pattern_gets_through_and_status_shows_the_rest() {
    let callers = json!({"apiKeys": {"secretName": "keys"}});
    let set =
        Set::of_manifest(&sequence(json!({"topology": "Enforce", "callers": callers}), ALICE))
            .await;
    assert_eq!(passed(&from_outside(&set, "a", ALICE).await), ["a", "b", "c"]);
    assert_eq!(passed(&from_agent(&set, "b", "c").await), ["c"]);
    assert_eq!(from_outside(&set, "a", "wrong").await.status, 401);
    for refused in [
        from_outside(&set, "b", ALICE).await,
        from_agent(&set, "a", "c").await,
        from_agent(&set, "c", "a").await,
    ] {
        assert_eq!(refused.status, 403, "{}", refused.text());
    }
    let card = fetch(plain_client().get(set.url_of("c").await + CARD)).await;
    assert!(card.is_ok());

    set.until("c", "the denial", |it| it.callers.iter().any(|it| it.denied == 1)).await;
    let status = kynomesh(&["status", "--daemon", &set.daemon]).output().unwrap().stdout;
    let status = String::from_utf8(status).unwrap();
    let row = |start| {
        status
            .lines()
            .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "))
            .find(|it| it.starts_with(start))
    };
    assert!(row("agent:a c no").unwrap().ends_with("1 in all 0"), "{status}");
    assert!(row("agent:b c yes").is_some(), "{status}");

    let call = || kynomesh(&["call", &set.entry, "hello"]);
    assert!(
        call().env("KYNOMESH_API_KEY", format!("{ALICE}\n")).output().unwrap().status.success()
    );
    assert!(call().args(["--token", ALICE]).output().unwrap().status.success());
    assert!(one_line_failure(&mut call()).contains("--api-key"));
    assert_eq!(set.runner.lines_with(ALICE), [""; 0]);
}

#[tokio::test]
async fn off_to_audit_to_enforce_under_load_fails_no_call() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |mode| fs::write(&file, sequence(json!({"topology": mode}), ALICE)).unwrap();
    write("Off");
    let set = Set::start(&["up", "--watch", file.path().to_str().unwrap()]).await;
    let roll_to = async |mode, version| {
        write(mode);
        let is_rolled = |it: &Summary| it.replicas.len() == 1 && it.replicas[0].version == version;
        for agent in ["a", "b", "c"] {
            set.until(agent, mode, is_rolled).await;
        }
    };
    let steps = async {
        roll_to("Audit", "2").await;
        assert_eq!(passed(&from_agent(&set, "a", "c").await), ["c"]);
        set.until("c", "the audit", |it| {
            it.callers.iter().any(|it| it.name == "agent:a" && it.audited == 1)
        })
        .await;
        set.runner.line_with(r#"Enforce would refuse it","caller":"agent:a""#).await;
        roll_to("Enforce", "3").await;
        assert_eq!(from_agent(&set, "a", "c").await.status, 403);
    };
    set.under_load(3, |answer| assert_eq!(passed(&answer), ["a", "b", "c"]), steps).await;
}

#[tokio::test]
async fn an_edit_of_the_secret_changes_the_keys_and_restarts_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |key| {
        fs::write(&file, sequence(json!({"callers": {"apiKeys": {"secretName": "keys"}}}), key))
            .unwrap()
    };
    write(ALICE);
    let set = Set::start(&["up", "--watch", file.path().to_str().unwrap()]).await;
    assert_eq!(from_outside(&set, "c", "new").await.status, 401);
    write("new");
    until("the new key", async || from_outside(&set, "a", "new").await.is_ok()).await;
    assert_eq!(passed(&from_outside(&set, "a", "new").await), ["a", "b", "c"]);
    assert_eq!(set.runner.lines_with("rolling out"), [""; 0]);
}
