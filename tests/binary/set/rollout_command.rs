//! `kynomesh rollout` under `up`. `tests/e2e` has the same on a cluster.

use std::{fs, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// The exit code and all the output of `kynomesh rollout`, for a user with this `TMPDIR`.
fn rollout(temporary: &Path, kubeconfig: &Path, args: &str) -> (i32, String) {
    let mut command = kynomesh(&["rollout"]);
    command.args(args.split(' ')).env_clear().env("TMPDIR", temporary);
    let output = command.env("KUBECONFIG", kubeconfig).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), said)
}

#[track_caller]
fn assert_says((code, said): (i32, String), expected_code: i32, words: &str) {
    assert!(code == expected_code && said.contains(words), "{code}: {said}");
}

#[tokio::test]
async fn it_acts_only_where_the_user_has_meant() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    let home = TempDir::new().unwrap();
    let [absent, kubeconfig] = ["absent", "config"].map(|name| home.path().join(name));
    let server = format!("http://127.0.0.1:{}", free_port());
    let config = json!({
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "c", "namespace": "team"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
    });
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let port = set.daemon.rsplit(':').next().unwrap();

    let with_cluster = |args: &str| rollout(set.directory.path(), &kubeconfig, args);
    assert_says(with_cluster("status a"), 0, "a of the set s under `up");
    assert_says(with_cluster("abort a"), 1, "or --cluster for one on the cluster prod");
    assert_says(with_cluster("abort a --local"), 1, "nothing to abort");
    assert_says(with_cluster(&format!("promote a --daemon-port={port}")), 1, "nothing to promote");
    assert_says(with_cluster("abort a --cluster"), 1, "in the namespace team of the cluster prod");
    assert_says(with_cluster("abort a -n other"), 1, "in the namespace other of the cluster prod");
    assert_says(with_cluster("abort a --local -n other"), 2, "cannot be used with");
    for elsewhere in ["status b", "status a --set=t", "status a --daemon-port=1"] {
        assert_says(with_cluster(elsewhere), 1, "for one on a cluster, give --cluster");
    }
    assert_says(rollout(home.path(), &kubeconfig, "abort a"), 1, "no `kynomesh up` of this user");

    let alone = |args: &str| rollout(set.directory.path(), &absent, args);
    assert_says(alone("abort a"), 1, "nothing to abort");
    assert_says(alone("abort a --cluster"), 1, "no kubeconfig names a current context");
    let report: Value = serde_json::from_str(&alone("status a --json --watch").1).unwrap();
    assert_eq!((&report["state"], &report["set"]), (&json!("Complete"), &json!("s")));
}

#[tokio::test]
async fn a_version_is_aborted_and_then_promoted() {
    let home = TempDir::new().unwrap();
    let file = home.path().join("set.json");
    let write = |name: &str| {
        let mut agent = sample("a", &[name], json!({}));
        agent["updateStrategy"] = json!({"canary": {"steps": [{"percent": 5, "seconds": 3600}]}});
        fs::write(&file, manifest(&[agent])).unwrap();
    };
    write("--name=old");
    let set = Set::start(&["up", "--watch", file.to_str().unwrap()]).await;
    let run = |args: &str| rollout(set.directory.path(), &home.path().join("absent"), args);

    write("--name=new");
    assert_says(run("status a --json"), 4, r#""state": "InProgress""#);
    until("the step", async || run("status a").1.contains("gets 5% of new conversations")).await;
    assert_says(run("status a"), 4, "OLD");
    assert_says(run("abort a --timeout=5m"), 0, "version 2 is rolled back");
    assert_says(run("status a --watch --json"), 3, r#""state":"Stopped""#);
    until("the old version", async || set.call().await == ["old"]).await;

    assert_says(run("promote a --timeout=5m"), 0, "version 2 is promoted");
    until("the end", async || run("status a").0 == 0).await;
    until("the new version", async || set.call().await == ["new"]).await;
    assert_says(run("abort a"), 1, "nothing to abort");
}
