//! `kynomesh tasks` under `up`. `tests/e2e` has the same on a cluster.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const ESCAPES: &str = "\u{1b}[2J\u{9b}0m\u{7}";

impl Set {
    /// The exit code and all the output of `kynomesh tasks`, for the user who has started the set.
    fn tasks(&self, args: &str) -> (i32, String) {
        let mut command = kynomesh(&["tasks"]);
        let output = command
            .args(args.split(' '))
            .env_clear()
            .env("TMPDIR", self.directory.path())
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!said.contains(|it: char| it.is_control() && it != '\n'), "{said:?}");
        (output.status.code().unwrap(), said)
    }

    fn tasks_json(&self, args: &str) -> Value {
        let (code, said) = self.tasks(&format!("{args} --json"));
        assert_eq!(code, 0, "{said}");
        serde_json::from_str(said.lines().next().unwrap()).unwrap()
    }

    /// One field of each task in a list.
    fn listed(&self, field: &str, flags: &str) -> Vec<String> {
        let tasks = self.tasks_json(format!("list {flags}").trim());
        tasks.as_array().unwrap().iter().map(|it| it[field].as_str().unwrap().to_owned()).collect()
    }
}

async fn secured(agents: &[Value]) -> Set {
    let spec = json!({"security": {"callers": {"apiKeys": {"secretName": "keys"}}}});
    let keys = json!({"ann": "the-long-key-of-ann", "bob": "the-long-key-of-bob"});
    Set::of_manifest(&with_secret(agents, spec, keys)).await
}

#[tokio::test]
async fn the_operator_sees_all_a_caller_its_own_and_erasing_takes_one_callers() {
    let set = secured(&[sample("front", &[], json!({})), sample("back", &[], json!({}))]).await;
    let (ann, bob) = ("--api-key=the-long-key-of-ann", "--api-key=the-long-key-of-bob");
    let context = format!("--context=talk{ESCAPES}");
    assert_eq!(output_of(&["call", &set.entry, ann, &format!("hi{ESCAPES}"), &context], "").0, 0);
    assert_eq!(output_of(&["call", &set.entry, bob, "hello"], "").0, 0);
    assert_eq!(output_of(&["call", &set.entry, bob, "ask"], "").0, 4);
    // The tasks of two brokers are listed in the order in which their batches have come.
    let sorted = |field| {
        let mut values = set.listed(field, "");
        values.sort();
        values
    };
    until("the records", async || {
        sorted("state") == ["completed", "completed", "completed", "completed", "input-required"]
    })
    .await;

    assert_eq!(set.listed("caller", "--agent=front --state=completed"), ["key:bob", "key:ann"]);
    assert_eq!(set.listed("caller", &context), ["key:ann"]);
    assert_eq!(set.listed("agent", "--caller=agent:front --since=1h"), ["back", "back"]);
    assert!(set.listed("id", "--until=1h").is_empty());
    let (anns, waiting) = (
        set.listed("id", "--caller=key:ann").remove(0),
        set.listed("id", "--agent=front --limit=1").remove(0),
    );
    assert!(set.tasks("list").1.contains("talk\u{fffd}[2J"));
    let (_, shown) = set.tasks(&format!("show {anns}"));
    assert!(shown.contains("└─ back (inferred)") && shown.contains("  hi\u{fffd}[2J"), "{shown}");
    assert_eq!(set.tasks_json(&format!("show {anns}"))["summary"].get("tokens"), None);

    for binding in ["--binding=jsonrpc", "--binding=rest", "--binding=grpc"] {
        assert_eq!(set.listed("id", &format!("{} {ann} {binding}", set.entry)), [&*anns]);
        assert_eq!(set.tasks(&format!("watch {} {anns} {ann} {binding} --json", set.entry)).0, 0);
        let (code, said) = set.tasks(&format!("show {} {anns} {bob} {binding}", set.entry));
        assert!(code == 1 && said.contains("not found"), "{said}");
    }

    let (code, said) = set.tasks("delete --caller=key:bob");
    assert!(code == 1 && said.contains(": 1\n") && said.contains("yet to end: 1"), "{said}");
    assert_eq!(set.tasks(&format!("watch {waiting}")).0, 4);
    assert_eq!(set.tasks(&format!("cancel {waiting}")), (0, format!("task {waiting}: canceled\n")));
    assert_eq!(set.tasks(&format!("cancel {anns}")).0, 3);
    assert_eq!(set.tasks_json("delete --caller=key:bob"), json!({"erased": 1, "unfinished": 0}));
    // The sample agent passes on no trace context, so it is not certain whose its peer's tasks are.
    assert_eq!(sorted("caller"), ["agent:front", "agent:front", "key:ann"]);
    let status = || output_of(&["status", "--daemon", &set.daemon], "").1;
    let usage = || {
        status().split("\n\n").find(|it| it.contains("TOKENS IN")).unwrap_or_default().to_owned()
    };
    until("the usage", async || usage().contains("key:ann") && !usage().contains("key:bob")).await;
    assert_eq!(set.tasks_json(&format!("delete {anns}"))["erased"], 1);
}

#[tokio::test]
async fn another_user_finds_no_set() {
    let (set, elsewhere) = (Set::of(&[sample("a", &[], json!({}))]).await, TempDir::new().unwrap());
    assert_eq!(set.tasks("list"), (0, "No tasks.\n".into()));
    for args in [&["tasks", "list"][..], &["dashboard"]] {
        let said = one_line_failure(kynomesh(args).env("TMPDIR", elsewhere.path()));
        assert!(said.contains("no `kynomesh up` of this user"), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answers_files_are_saved_under_safe_names() {
    let file = json!({"raw": "AP8=", "filename": "../../.profile"});
    let task = json!({"id": "1", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"artifactId": "a", "parts": [file]}]});
    let interface = json!({"url": "/", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"});
    let routes = axum::Router::new()
        .route(CARD, axum::routing::get(axum::Json(json!({"supportedInterfaces": [interface]}))))
        .route("/message:send", axum::routing::post(axum::Json(json!({"task": task}))))
        .route("/tasks/1", axum::routing::get(axum::Json(task)));
    let (address, folder) = (serve_routes(|_| routes).await, TempDir::new().unwrap());
    let flag = format!("--output-dir={}/new", folder.path().display());
    assert_eq!(output_of(&["call", &address, "hi", &flag], "").0, 0);
    assert_eq!(output_of(&["tasks", "show", &address, "1", &flag], "").0, 0);
    for name in ["new/profile", "new/profile-2"] {
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), [0, 255]);
    }
}
