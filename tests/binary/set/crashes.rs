//! Who gets the last lines of an agent that has crashed under `kynomesh up`.

use std::fs;

use kynomesh_api::VerdictState::Crashing;
use kynomesh_daemon::AGENTS_PATH;
use serde_json::json;

use crate::support::*;

const SECRET: &str = "the-password-is-swordfish";

#[tokio::test]
async fn only_the_token_of_the_printed_link_opens_a_crashs_last_lines() {
    let command = ["sh", "-c", &format!("echo starting; echo {SECRET} >&2; exit 7")];
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest(&[json!({"name": "a", "container": {"command": command}})])).unwrap();
    let set = Set::launch(kynomesh(&["up", file.path().to_str().unwrap()])).await;
    set.until_verdict("a", Crashing, "code 7").await;
    let printed = set.runner.logged("the dashboard is at").await;
    let (_, token) = printed["message"].as_str().unwrap().split_once("/#token=").unwrap();
    let crash_of = |agent| plain_client().get(format!("{}{AGENTS_PATH}/{agent}/crash", set.daemon));

    let crash = fetch(crash_of("a").bearer_auth(token)).await;
    assert_eq!(crash.json()["lines"], json!(["starting", SECRET]));
    assert_eq!(crash.headers["cache-control"], "no-store");
    assert_eq!(fetch(crash_of("replicas%2F..%2Fa").bearer_auth(token)).await.status, 404);

    for request in [
        crash_of("a"),
        crash_of("a").header("host", "localhost"),
        crash_of("a").bearer_auth(""),
        crash_of("a").bearer_auth(&token[..31]),
        crash_of("a").bearer_auth("0".repeat(32)),
        crash_of("a").header("cookie", format!("token={token}")),
    ] {
        let answer = fetch(request).await;
        assert!(answer.status == 401 && !answer.text().contains(SECRET), "{}", answer.text());
    }
    let of_agent = |route| format!("{AGENTS_PATH}/a/{route}");
    for path in ["/", "/metrics", AGENTS_PATH, &of_agent("history"), &of_agent("metrics")] {
        let page = set.page(path).await;
        assert!(page.status == 200 && !page.text().contains(SECRET), "{path}");
        assert!(!page.text().contains(token), "{path}");
    }
}
