//! Secrets, ConfigMaps and env files under `kynomesh up`.

use std::fs;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_clusters_references_get_their_values_and_none_is_printed() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, contents: &[u8]| {
        fs::write(directory.path().join(name), contents).unwrap();
        directory.path().join(name).display().to_string()
    };
    let from = |name, object, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": object, "key": key}}});
    let script = r#"echo "$A|$B|$C|$MAP_D|$MAP_E|$BOTH|$UNUSED" >"$1"; exec "$0" sample-agent"#;
    let seen = write("seen", b"");
    let container = json!({
        "command": ["sh", "-c", script, env!("CARGO_BIN_EXE_kynomesh"), seen],
        "env": [from("A", "given", "a"), from("B", "given", "b"), from("C", "absent", "c"), {"name": "BOTH", "value": "$(A)+$(MAP_D)"}],
        "envFrom": [{"prefix": "MAP_", "configMapRef": {"name": "map"}}],
    });
    let set =
        write("set.json", manifest(&[json!({"name": "a", "container": container})]).as_bytes());
    // "secret-a" in base64.
    let objects = "{kind: Secret, metadata: {name: given}, data: {a: c2VjcmV0LWE=}, stringData: {b: 'secret-$(A)$$'}}\n\
        ---\n{kind: ConfigMap, metadata: {name: map}, data: {D: secret-d, E: overridden}}";
    let env = "\u{feff}# As PowerShell saves it.\r\nexport C='secret c'\r\nE=secret-é\r\nUNUSED=secret-u\r\n";
    let env: Vec<_> = env.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [write("objects.yaml", objects.as_bytes()), write("env", &env)];

    let set = Set::start(&["up", &set, &files[0], "--env-file", &files[1]]).await;
    let expected = "secret-a|secret-$(A)$$|secret c|secret-d|secret-é|secret-a+secret-d|\n";
    assert_eq!(fs::read_to_string(seen).unwrap(), expected);
    assert_eq!(set.runner.lines_with("secret-"), [""; 0]);
    let agents = fs::read_to_string(set.run_directory().unwrap().join("agents.json")).unwrap();
    assert!(!agents.contains("secret-"));
}

#[test]
fn a_bad_value_is_named_by_its_place_and_not_shown() {
    for (flag, contents, words) in [
        ("--env-file", "A=1\n\nB=\"hunter2\n", "line 3 cannot be read"),
        ("--env-file", "hunter2 hunter2", "line 1 cannot be read"),
        (
            "--",
            "{kind: Secret, metadata: {name: s}, data: {k: hunter2!}}",
            "Secret s: data[\"k\"]: is not base64",
        ),
        ("--", "{kind: ConfigMap, metadata: {name: m}, data: {k: [hunter2]}}", "must be text"),
    ] {
        let (set, file) =
            (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&set, manifest(&[json!({"name": "a", "container": {"command": ["sh"]}})]))
            .unwrap();
        fs::write(&file, contents).unwrap();
        let said = one_line_failure(kynomesh(&["up"]).arg(set.path()).arg(flag).arg(file.path()));
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
}
