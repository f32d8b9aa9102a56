//! Bad settings give one clear line.

use std::{fs, net::TcpListener};

use crate::support::*;

#[test]
fn each_bad_setting_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let made = || rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(directory.path().join("cert.pem"), made().cert.pem()).unwrap();
    fs::write(directory.path().join("other.key"), made().signing_key.serialize_pem()).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();

    for (flags, expected) in [
        ("--agnet=x", "'--agent'"),
        ("--agent=ftp://x", "http://HOST:PORT or unix:PATH"),
        ("--max-in-flight=-1", "--max-in-flight"),
        ("--workers=0", "--workers"),
        ("--listen=8490", "write HOST:PORT"),
        ("--public-base-url=pub.test", "https://example.com/team"),
        ("--trusted-proxies=10.0.0.0/8,gateway", "10.0.0.0/8"),
        ("--card-path=card", "starts with /"),
        ("--grace-seconds=5 --propagation-seconds=5", "raise --grace-seconds"),
        ("--tls-cert=cert.pem", "--tls-key"),
        ("--tls-cert=absent.pem --tls-key=other.key", "absent.pem"),
        ("--tls-cert=other.key --tls-key=other.key", "certificate from other.key"),
        ("--tls-cert=cert.pem --tls-key=other.key", "does not belong"),
        ("--control-socket=cert.pem", "--control-socket"),
        (&format!("--listen={taken}"), "another address with --listen"),
        (&format!("--admin-listen={taken}"), "another address with --admin-listen"),
    ] {
        let mut command = kynomesh(&["broker"]);
        command.args(flags.split(' ')).current_dir(&directory).envs([
            ("KYNOMESH_AGENT", "unix:absent"),
            ("KYNOMESH_LISTEN", "127.0.0.1:0"),
            ("KYNOMESH_ADMIN_LISTEN", "127.0.0.1:0"),
        ]);
        let said = one_line_failure(&mut command);
        assert!(said.contains(expected), "{flags}: {said}");
    }
    assert!(directory.path().join("cert.pem").is_file());
}

#[tokio::test]
async fn the_brokers_own_address_is_refused_in_any_spelling() {
    for agent in ["0.0.0.0", "localhost", "127.1", "[::ffff:127.0.0.1]"] {
        let port = free_port();
        let mut command = kynomesh(&["broker", "--admin-listen=127.0.0.1:0"]);
        command
            .args([format!("--listen=127.0.0.1:{port}"), format!("--agent=http://{agent}:{port}")]);
        let first_line = Process::start(&mut command).line_with("").await;
        assert!(first_line.contains("is the broker's own"), "{agent}: {first_line}");
    }
}
