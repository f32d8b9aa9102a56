//! `kynomesh up` and `kynomesh demo`: starting, restarting and stopping.

use std::{fs, net::TcpListener};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use crate::support::*;

/// A process that has ended and that nobody has waited for counts as gone.
fn is_running(pid: Pid) -> bool {
    let is_zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z "));
    test_kill_process(pid).is_ok() && !is_zombie
}

#[tokio::test]
async fn a_request_crosses_each_pattern() {
    for (pattern, expected) in [
        ("supervisor", ["coordinator", "searcher", "writer"]),
        ("handoff", ["triage", "billing", "refunds"]),
        ("sequential", ["draft", "review", "publish"]),
    ] {
        let set = Set::start(&["up", &format!("examples/{pattern}.yaml")]).await;
        assert_eq!(set.call().await, expected);
        let card = plain_client().get(format!("{}/.well-known/agent-card.json", set.entry));
        let url = fetch(card).await.json()["supportedInterfaces"][0]["url"].take();
        assert_eq!(url, format!("{}/a2a/jsonrpc", set.entry));
    }
}

#[tokio::test]
async fn a_crashed_agent_or_broker_starts_again_behind_the_same_address() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    for process in ["a-1", "a-1 broker"] {
        kill_process(set.pids(process)[0], Signal::KILL).unwrap();
        until("a restart", async || set.pids(process).len() == 2).await;
        assert_eq!(set.call().await, ["a"]);
    }
}

#[tokio::test]
async fn an_agent_gets_its_environment_and_waits_longer_after_each_crash() {
    let script = r#"echo "$0 $GREETING $KYNOMESH_PEER_B_2_URL"; cat "$KYNOMESH_TOPOLOGY_FILE"
        for try in 1 2; do mkdir "${KYNOMESH_TOPOLOGY_FILE%/*}/$try" 2>/dev/null && exit 3; done
        exec "$1" sample-agent"#;
    let container = json!({
        "command": ["sh", "-c", script],
        "args": ["$(GREETING)!", env!("CARGO_BIN_EXE_kynomesh")],
        "env": [{"name": "GREETING", "value": "from $(KYNOMESH_AGENTDEPLOY_NAME); $$(x)"}],
    });
    let set =
        Set::of(&[json!({"name": "a", "container": container}), sample("b-2", &[], json!({}))])
            .await;
    let peer = set.runner.logged("\"entry\":false").await["url"].take();
    set.runner
        .line_with(&format!("[a-1] from a; $(x)! from a; $(x) {}", peer.as_str().unwrap()))
        .await;
    let peers = format!(r#""peers":[{{"name":"b-2","kind":"Managed","url":{peer}}}]"#);
    set.runner
        .line_with(&format!(r#"[a-1] {{"pattern":"Supervisor","isEntry":true,{peers}}}"#))
        .await;
    let crashes = set.runner.lines_with("exit status: 3");
    assert!(crashes[0].contains("in 250ms") && crashes[1].contains("in 500ms"), "{crashes:?}");
}

#[tokio::test]
async fn ctrl_c_lets_a_call_cross_the_set_and_leaves_nothing() {
    let agents = [sample("a", &["--work-time=2s"], json!({})), sample("b", &[], json!({}))];
    let mut set = Set::of(&agents).await;
    let stream = set.send("stream").head().await;
    set.runner.signal(Signal::INT);
    let events = stream.rest().await;
    assert!(events.is_ok() && events.text().contains(r#""name":"b""#), "{}", events.text());
    assert!(set.runner.exit().await.success());
    assert_eq!(set.pids("").len(), 6);
    assert!(!set.pids("").into_iter().any(is_running));
    assert_eq!(set.run_directory(), None);
}

#[tokio::test]
async fn a_runner_that_is_killed_leaves_nothing_not_even_an_agents_own_children() {
    let script = r#"sleep 600 & echo "child $!"; exec "$0" sample-agent"#;
    let command = ["sh", "-c", script, env!("CARGO_BIN_EXE_kynomesh")];
    let set = Set::of(&[json!({"name": "a", "container": {"command": command}})]).await;
    let child = set.runner.line_with("[a-1] child ").await;
    let child = Pid::from_raw(child.rsplit(' ').next().unwrap().parse().unwrap()).unwrap();
    let all = [set.pids(""), vec![child]].concat();
    assert!(all.iter().copied().all(is_running));
    set.runner.signal(Signal::KILL);
    until("all to end", async || !all.iter().copied().any(is_running)).await;
    until("the directory to go", async || set.run_directory().is_none()).await;
}

#[tokio::test]
async fn an_agent_behind_a_shell_gets_its_time_to_stop() {
    let inner = r#"trap 'sleep 1; echo farewell; exit' TERM; "$0" sample-agent & wait"#;
    let command = ["sh", "-c", r#"sh -c "$0" "$1"; true"#, inner, env!("CARGO_BIN_EXE_kynomesh")];
    let set = Set::of(&[json!({"name": "a", "container": {"command": command}})]).await;
    set.runner.signal(Signal::INT);
    set.runner.line_with("[a-1] farewell").await;
}

#[tokio::test]
async fn a_second_ctrl_c_ends_a_drain() {
    // Neither the call nor the drain can end by itself while the test waits.
    let mut agent = sample("a", &["--work-time=1h"], json!({}));
    agent["terminationGracePeriodSeconds"] = json!(3600);
    let mut set = Set::of(&[agent]).await;
    let stream = set.send("stream").head().await;
    set.runner.signal(Signal::INT);
    set.runner.line_with("Ctrl-C again").await;
    set.runner.signal(Signal::INT);
    set.runner.exit().await;
    set.runner.line_with("stopped without a drain").await;
    assert!(stream.rest().await.was_aborted);
    until("all to end", async || !set.pids("").into_iter().any(is_running)).await;
}

#[test]
fn a_port_in_use_is_named_with_its_flag() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (flag, other) in [("--port", "--daemon-port=0"), ("--daemon-port", "--port=0")] {
        let said = one_line_failure(&mut kynomesh(&["demo", flag, &port, other]));
        assert!(said.contains(&port) && said.contains(&format!("with {flag}")), "{said}");
    }
}

#[tokio::test]
async fn the_demo_shows_its_calls_and_its_own_curl_line_works() {
    let set = Set::start(&["demo"]).await;
    let curl = set.runner.line_with("message:send").await;
    let [url, version, body] =
        [(' ', 3), ('\'', 1), ('\'', 5)].map(|(by, at)| curl.split(by).nth(at).unwrap());
    let (name, value) = version.split_once(": ").unwrap();
    let request = plain_client().post(url).header(name, value);
    let request = request.header("content-type", "application/json").body(body.to_owned());
    assert_eq!(passed(&fetch(request).await), ["coordinator", "searcher", "writer"]);

    // The first frame is drawn before any call has ended, so wait for one that shows some.
    let counts = || {
        let frame = set.runner.lines_with(" calls a second; ").pop()?;
        let (answered, failed) = frame.split_once("; ")?.1.split_once(" answered, ")?;
        Some([answered, failed.strip_suffix(" failed")?].map(|it| it.parse::<u32>().unwrap()))
    };
    until("ten calls to end", async || counts().is_some_and(|it| it[0] + it[1] >= 10)).await;
    assert_eq!(counts().unwrap()[1], 0, "some of the demo's calls failed");
    set.runner.line_with("IN FLIGHT").await;
    let shows_load = |row: &String| {
        let mut cells = row.split_whitespace();
        cells.next() == Some("writer") && cells.next().unwrap().parse::<f64>().unwrap() > 0.0
    };
    until("load in the table", async || set.runner.lines_with("writer").iter().any(shows_load))
        .await;
}
