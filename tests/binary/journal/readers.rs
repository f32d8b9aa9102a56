//! Who may read a task whose process has gone: nobody to whom the agent would not have shown it.

use std::fs;

use futures::future::join_all;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::keeper::*;
use crate::support::*;

type Dress<'a> = &'a dyn Fn(RequestBuilder) -> RequestBuilder;

/// Its name, how the agent names users, the broker's flags, the card's schemes, and Alice and Bob.
type Case<'a> = (&'a str, UserOf, &'a [&'a str], Value, [Dress<'a>; 2]);

/// What the broker shows of `task` to a caller: whether it gets it, and whether it lists it.
async fn shown(keeper: &Keeper, task: &Value, dress: Dress<'_>) -> (bool, bool) {
    let id = task["id"].as_str().unwrap();
    let (got, listed) = (fetch(dress(keeper.get(task))).await, fetch(dress(keeper.list())).await);
    assert!(!got.is_ok() || got.json() == *task, "{}", got.text());
    // These would tell that the task exists, and has ended.
    let follow_up = json!({"message": message("more", &Task { id: id.into(), ..Task::default() })});
    let others = [
        keeper.broker.post(&format!("/rest/tasks/{id}:cancel")),
        keeper.broker.post(&format!("/rest/tasks/{id}:subscribe")),
        keeper.broker.post("/rest/message:send").json(&follow_up),
    ];
    for (other, reason) in others.into_iter().zip(["NOT_CANCELABLE", "UNSUPPORTED", "UNSUPPORTED"])
    {
        let answer = fetch(dress(other)).await;
        match got.is_ok() {
            true => assert!(answer.text().contains(reason), "{}", answer.text()),
            false => assert_eq!(answer.status, got.status, "{}", answer.text()),
        }
    }
    (got.is_ok(), listed.text().contains(&format!("\"{id}\"")))
}

fn with_header<'a>(
    name: &'a str,
    value: &'a str,
) -> impl Fn(RequestBuilder) -> RequestBuilder + 'a {
    move |request| request.header(name, value)
}

/// Changes a request's URL.
fn with_url(change: impl Fn(&str) -> String) -> impl Fn(RequestBuilder) -> RequestBuilder {
    move |request| {
        let (client, request) = request.build_split();
        let mut request = request.unwrap();
        *request.url_mut() = change(request.url().as_str()).parse().unwrap();
        RequestBuilder::from_parts(client, request)
    }
}

fn as_is(request: RequestBuilder) -> RequestBuilder {
    request
}

fn key_in(location: &str, name: &str) -> Value {
    json!({"key": {"apiKeySecurityScheme": {"location": location, "name": name}}})
}

#[tokio::test]
async fn only_the_credential_of_the_send_reads_its_task() {
    let keys = Keys::new();
    let by_key = keys.flag();
    let by_header = |name| ["alice", "bob"].map(|user| with_header(name, user));
    let [token, api_key, named, configured] =
        ["authorization", "x-api-key", "x-session", "x-user"].map(by_header);
    let cookie = ["sid=alice", "sid=bob"].map(|it| with_header("cookie", it));
    let ours = [ALICE, BOB].map(|key| with_header("x-api-key", key));
    let query = ["alice", "bob"].map(|user| with_url(move |url| format!("{url}?key={user}")));
    let tenant = ["alice", "bob"]
        .map(|it| with_url(move |url| url.replace("/rest/", &format!("/rest/{it}/"))));
    fn of(request: &http::request::Parts, name: &str) -> Option<String> {
        Some(header(request, name).unwrap_or_default())
    }
    let by_query: UserOf = |it| {
        let key = it.uri.query().unwrap_or_default().split('&').find(|it| it.starts_with("key="));
        Some(key.unwrap_or_default().into())
    };
    let by_tenant: UserOf = |it| Some(it.uri.path().contains("/alice/").to_string());
    let none = json!({});
    #[rustfmt::skip]
    let table: [Case; 9] = [
        ("a token", |it| of(it, "authorization"), &[], none.clone(), [&token[0], &token[1]]),
        ("the agent's key", |it| of(it, "x-api-key"), &[], none.clone(), [&api_key[0], &api_key[1]]),
        ("the card's header", |it| of(it, "x-session"), &[], key_in("header", "X-Session"), [&named[0], &named[1]]),
        ("the card's cookie", |it| of(it, "cookie"), &[], key_in("cookie", "sid"), [&cookie[0], &cookie[1]]),
        ("the card's query", by_query, &[], key_in("query", "key"), [&query[0], &query[1]]),
        ("a named header", |it| of(it, "x-user"), &["--credential-header=X-User"], none.clone(), [&configured[0], &configured[1]]),
        ("a tenant", by_tenant, &[], none.clone(), [&tenant[0], &tenant[1]]),
        ("our key", ANYONE, &[&by_key], none.clone(), [&ours[0], &ours[1]]),
        ("our key, shared tasks", |it| of(it, "x-kynomesh-caller"), &[&by_key, "--isolate-tasks=false"], none, [&ours[0], &ours[1]]),
    ];
    join_all(table.map(async |(name, user_of, flags, schemes, [alice, bob])| {
        let mut keeper = Keeper::with_schemes(user_of, flags, schemes).await;
        let task = sent(alice(keeper.send("hello"))).await;
        sent(bob(keeper.send("hello"))).await;
        keeper.replace().await;
        assert_eq!(shown(&keeper, &task, alice).await, (true, true), "{name}");
        assert_eq!(shown(&keeper, &task, bob).await, (false, false), "{name}");
        assert_eq!(shown(&keeper, &task, &as_is).await, (false, false), "{name}");
    }))
    .await;
}

#[tokio::test]
async fn a_refreshed_token_reads_its_subjects_task() {
    let key = Key::new("k");
    let issuer = Issuer::serve(&[&key]).await;
    let mut keeper = Keeper::start(ANYONE, &issuer.flags().each_ref().map(String::as_str)).await;
    let token = |subject: &str, serial: u32| {
        let mut claims = issuer.claims_with("sub", subject.into());
        claims["jti"] = serial.into();
        format!("Bearer {}", key.sign(&claims))
    };
    let task = sent(keeper.send("hello").header("authorization", token("alice", 1))).await;
    keeper.replace().await;
    for (subject, sees) in [("alice", true), ("bob", false)] {
        let token = token(subject, 2);
        assert_eq!(
            shown(&keeper, &task, &with_header("authorization", &token)).await,
            (sees, sees)
        );
    }
}

#[tokio::test]
async fn an_agent_that_tells_callers_apart_by_an_unknown_header_has_their_tasks_hidden() {
    let user_of: UserOf =
        |it| Some(header(it, "x-forwarded-user").filter(|it| it != "guest").unwrap_or_default());
    let mut keeper = Keeper::start(user_of, &[]).await;
    let [guest, alice, bob] =
        ["guest", "alice", "bob"].map(|it| with_header("x-forwarded-user", it));
    // That this user's task passes the check must not open those of others with the same headers.
    let public = sent(guest(keeper.send("hello"))).await;
    until("the check", async || keeper.store().lists > 0).await;
    let task = sent(alice(keeper.send("hello"))).await;
    let warning = keeper.broker.process.line_with("credentialHeaders").await;
    assert!(warning.contains("x-forwarded-user"), "{warning}");
    keeper.replace().await;
    for reader in [&alice as Dress, &bob, &as_is] {
        assert_eq!(shown(&keeper, &task, reader).await, (false, false));
    }
    assert_eq!(shown(&keeper, &public, &as_is).await, (true, true));
    assert_eq!(shown(&keeper, &public, &bob).await, (false, false));
}

#[tokio::test]
async fn a_stranger_cannot_pass_the_check_for_a_user_who_is_named_by_a_usual_header() {
    let mut keeper =
        Keeper::start(|it| Some(header(it, "x-real-ip").unwrap_or_default()), &[]).await;
    sent(keeper.send("hello").header("x-real-ip", "")).await;
    until("the check", async || keeper.store().lists > 0).await;
    let task = sent(keeper.send("hello").header("x-real-ip", "192.0.2.1")).await;
    keeper.replace().await;
    assert_eq!(shown(&keeper, &task, &as_is).await, (false, false));
}

#[tokio::test]
async fn one_callers_failed_checks_hide_no_task_of_another() {
    let user_of: UserOf = |it| {
        header(it, "authorization").filter(|token| it.method == "POST" || token.ends_with("good"))
    };
    let mut keeper = Keeper::start(user_of, &[]).await;
    for _ in 0..4 {
        sent(keeper.send("hello").bearer_auth("expiring")).await;
    }
    until("the checks", async || keeper.store().refusals >= 9).await;
    until("their results", async || {
        keeper.broker.metric("broker_journal_buffer_bytes").await == 0.0
    })
    .await;
    let task = sent(keeper.send("hello").bearer_auth("good")).await;
    keeper.replace().await;
    assert_eq!(
        shown(&keeper, &task, &with_header("authorization", "Bearer good")).await,
        (true, true)
    );
}

#[tokio::test]
async fn an_unknown_header_that_the_agent_ignores_hides_nothing() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    let task =
        sent(keeper.send("hello").header("x-client", "one").header("cookie", "theme=dark")).await;
    keeper.replace().await;
    assert_eq!(shown(&keeper, &task, &with_header("x-client", "two")).await, (true, true));
}

#[tokio::test]
async fn what_the_agent_would_not_list_is_not_listed() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    keeper.store().refuses_lists = true;
    let task = sent(keeper.send("hello")).await;
    keeper.replace().await;
    keeper.store().refuses_lists = false;
    assert_eq!(shown(&keeper, &task, &as_is).await, (true, false));
}

#[tokio::test]
async fn a_task_that_a_live_agent_has_deleted_stays_deleted_until_that_restarts() {
    let keeper = Keeper::start(ANYONE, &[]).await;
    let first = sent(keeper.send("hello")).await;
    until("the check", async || keeper.store().lists > 0).await;
    let task = sent(keeper.send("hello")).await;
    keeper.store().tasks.pop();
    assert_eq!(shown(&keeper, &task, &as_is).await, (false, false));
    // It restarts between two probes.
    keeper.store().tasks.clear();
    assert_eq!(shown(&keeper, &first, &as_is).await, (true, true));
}

#[tokio::test]
async fn a_credential_that_only_the_agent_can_check_reads_nothing_while_that_is_away() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    let open = sent(keeper.send("hello")).await;
    let guarded = sent(keeper.send("hello").bearer_auth("revoked")).await;
    until("both checks", async || keeper.store().lists > 1).await;
    keeper.crash().await;
    until("the open task", async || fetch(keeper.get(&open)).await.is_ok()).await;
    let answer = fetch(keeper.get(&guarded).bearer_auth("revoked")).await;
    answer.assert_fault(Binding::Rest, 503, "AGENT_UNREACHABLE");
}

#[tokio::test]
async fn nothing_can_be_read_in_the_files() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    sent(keeper.send("ask").bearer_auth("a-secret-token")).await;
    let task = sent(keeper.send("a-secret-text").bearer_auth("a-secret-token")).await;
    keeper.replace().await;
    assert!(fetch(keeper.get(&task).bearer_auth("a-secret-token")).await.is_ok());
    let files: Vec<_> = fs::read_dir(keeper.journal.path().join("store")).unwrap().collect();
    assert!(files.len() > 1);
    for file in files {
        let text = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
        for secret in ["a-secret", "task-1", "context-1", "the answer"] {
            assert!(!text.contains(secret), "{secret}");
        }
    }
}

#[tokio::test]
async fn a_caller_lists_its_tasks_with_one_page_of_an_agent_that_has_many() {
    let keys = Keys::new();
    let keeper = Keeper::start(ANYONE, &[&keys.flag()]).await;
    let mut own = Vec::new();
    for _ in 0..3 {
        own.insert(0, sent(keeper.send("hello").bearer_auth(ALICE)).await["id"].take());
        sent(keeper.send("hello").bearer_auth(BOB)).await;
    }
    let others = (0..60_000).map(|it| (String::new(), json!({"id": format!("other-{it}")})));
    keeper.store().tasks.splice(..0, others);
    let page = async |token: &str| {
        let path = format!("/rest/tasks?pageSize=2&pageToken={token}");
        fetch(keeper.broker.get(&path).bearer_auth(ALICE)).await.json()
    };
    until("the checks", async || page("").await["totalSize"] == 3).await;
    let before = keeper.store().lists;
    let first = page("").await;
    let second = page(first["nextPageToken"].as_str().unwrap()).await;
    let listed = [&first, &second].into_iter().flat_map(|it| it["tasks"].as_array().unwrap());
    assert_eq!(listed.map(|it| it["id"].clone()).collect::<Vec<_>>(), own);
    assert_eq!(keeper.store().lists - before, 2);
}

#[tokio::test]
async fn only_a_page_that_the_agent_allows_can_read_a_recorded_task() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    let task = sent(keeper.send("hello")).await;
    keeper.replace().await;
    let may_read = async |keeper: &Keeper, origin| {
        let read = fetch(keeper.get(&task).header("origin", origin)).await;
        assert_eq!(read.json(), task);
        read.headers.contains_key("access-control-allow-origin")
    };
    assert!(may_read(&keeper, PAGE).await && !may_read(&keeper, "https://other.test").await);
    keeper.crash().await;
    assert!(may_read(&keeper, PAGE).await && !may_read(&keeper, "https://unknown.test").await);
}
