//! JWTs, and the keys of their issuer.

use std::cell::RefCell;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::future::join_all;
use http::Response;
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp};
use serde_json::{Value, json};

use crate::support::*;

impl Issuer {
    async fn start(keys: &[&Key]) -> (Self, Broker, Agent) {
        Self::with_flags(keys, &[]).await
    }

    async fn with_flags(keys: &[&Key], flags: &[&str]) -> (Self, Broker, Agent) {
        let this = Self::serve(keys).await;
        let [issuer, audience] = this.flags();
        let (broker, agent) =
            brokered(&[&[&issuer, &audience, "--passthrough"], flags].concat()).await;
        agent.serve("/page", Response::builder(), "");
        (this, broker, agent)
    }
}

async fn status(broker: &Broker, token: &str) -> u16 {
    fetch(broker.get("/page").bearer_auth(token)).await.status.as_u16()
}

#[tokio::test]
async fn a_client_id_stands_for_a_missing_audience_a_clock_may_be_ahead_and_the_log_has_each_cause()
{
    let key = Key::new("1");
    let (issuer, broker, _agent) = Issuer::start(&[&key]).await;
    let of_client = |audience: Value, client: &str| {
        let mut claims = issuer.claims_with("aud", audience);
        claims["client_id"] = json!(client);
        key.sign(&claims)
    };
    let with_time = |name, seconds| {
        key.sign(&issuer.claims_with(name, json!(get_current_timestamp() as i64 + seconds)))
    };
    for (token, expected) in [
        (of_client(Value::Null, "team"), 200),
        (of_client(Value::Null, "another"), 401),
        (of_client(json!("another"), "team"), 401),
        (with_time("nbf", 30), 200),
        (with_time("exp", -30), 401),
        (Key::new("2").sign(&issuer.claims()), 401),
    ] {
        assert_eq!(status(&broker, &token).await, expected);
    }
    let lines = broker.stop_and_find("refused a token").await;
    let causes = Vec::from_iter(
        lines.iter().map(|it| serde_json::from_str::<Value>(it).unwrap()["cause"].take()),
    );
    assert_eq!(causes, ["its audience is not listed", "it has expired", "its key id is unknown"]);
}

#[tokio::test]
async fn only_a_token_that_is_right_in_every_way_lets_its_holder_in() {
    let key = Key::new("1");
    let (issuer, broker, mut agent) = Issuer::start(&[&key]).await;
    let good = key.sign(&issuer.claims());
    let (_call, exchange) = (start(broker.get("/x").bearer_auth(&good)), agent.next().await);
    let caller = format!("jwt:{}#al%20ice", issuer.url);
    assert_eq!(exchange.request.headers()["x-kynomesh-caller"], caller);
    assert_eq!(exchange.request.headers()["authorization"], format!("Bearer {good}"));

    let (now, encoded) =
        (get_current_timestamp(), |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string()));
    let mut bad = Vec::from(
        [
            ("exp", json!(now - 30)),
            ("exp", Value::Null),
            ("nbf", json!(now + 3000)),
            ("aud", json!("another")),
            ("aud", Value::Null),
            ("iss", json!("https://another.test")),
            ("sub", Value::Null),
            ("sub", json!("")),
        ]
        .map(|(name, value)| key.sign(&issuer.claims_with(name, value))),
    );
    let public_as_secret =
        EncodingKey::from_secret(json!(key.public()).to_string().as_bytes()).unwrap();
    let [head, _, signature] = good.split('.').collect::<Vec<_>>()[..] else { panic!("no JWT") };
    bad.extend([
        Key::new("1").sign(&issuer.claims()),
        format!("{}.{}.", encoded(json!({"alg": "none", "kid": "1"})), encoded(issuer.claims())),
        encode(
            &Header { kid: Some("1".into()), ..Header::new(Algorithm::HS256) },
            &issuer.claims(),
            &public_as_secret,
        )
        .unwrap(),
        format!(
            "{}.{}.{signature}",
            encoded(json!({"alg": "RS256", "kid": "1"})),
            encoded(issuer.claims())
        ),
        // It ends as the remembered token does.
        format!("{head}.{}.{signature}", encoded(issuer.claims_with("sub", json!("bob")))),
    ]);
    for (number, token) in bad.iter().enumerate() {
        assert_eq!(status(&broker, token).await, 401, "token {number}");
    }
}

#[tokio::test]
async fn a_token_needs_one_of_the_values_of_each_required_claim() {
    let key = Key::new("1");
    let flags = ["--jwt-require=hd=a.test,hd=b.test", "--jwt-require=scope=call"];
    let (issuer, broker, _agent) = Issuer::with_flags(&[&key], &flags).await;
    for (hd, scope, expected) in [
        (json!("b.test"), json!("read call"), 200),
        (json!(["c.test", "a.test"]), json!(["call"]), 200),
        (json!("c.test"), json!("call"), 401),
        (json!("c.test a.test"), json!("call"), 401),
        (json!("a.test"), json!("read caller"), 401),
        (Value::Null, json!("call"), 401),
    ] {
        let mut claims = issuer.claims_with("hd", hd);
        claims["scope"] = scope;
        assert_eq!(status(&broker, &key.sign(&claims)).await, expected, "{claims}");
    }
}

#[tokio::test]
async fn a_remembered_token_stops_working_when_it_expires() {
    let key = Key::new("1");
    let (issuer, broker, _agent) = Issuer::start(&[&key]).await;
    let mut token = String::new();
    until("a token to be let in", async || {
        token = key.sign(&issuer.claims_with("exp", json!(get_current_timestamp() + 2)));
        status(&broker, &token).await == 200
    })
    .await;
    until("it to expire", async || status(&broker, &token).await == 401).await;
}

#[tokio::test]
async fn a_rotation_under_load_fails_no_call_and_ends_the_old_key() {
    let [old, new, unknown] = ["old", "new", "unknown"].map(Key::new);
    let (issuer, broker, _agent) = Issuer::start(&[&old]).await;
    let [old_token, new_token, forged] =
        [&old, &new, &unknown].map(|key| key.sign(&issuer.claims()));
    let current = RefCell::new(&old_token);
    let load = join_all((0..4).map(async |_| {
        loop {
            let token = *current.borrow();
            assert_eq!(status(&broker, token).await, 200);
        }
    }));
    let rotate = async {
        // The new key comes just after a fetch, when the next may not begin yet.
        assert_eq!(status(&broker, &forged).await, 401);
        issuer.publish(&[&old, &new]);
        current.replace(&new_token);
        assert_eq!(status(&broker, &new_token).await, 200);
        issuer.publish(&[&new]);
        assert_eq!(status(&broker, &forged).await, 401);
        assert_eq!(status(&broker, &old_token).await, 401);
    };
    tokio::select! {
        () = rotate => {}
        _ = load => unreachable!(),
    }
}

#[tokio::test]
async fn unknown_key_ids_share_a_fetch_and_an_outage_locks_out_no_known_key() {
    let [key, unknown] = ["1", "unknown"].map(Key::new);
    let (issuer, broker, _agent) = Issuer::start(&[]).await;
    let token = |key: &Key, subject: usize| {
        key.sign(&issuer.claims_with("sub", json!(subject.to_string())))
    };
    assert_eq!((broker.probe("/readyz").await, status(&broker, &token(&key, 0)).await), (503, 503));
    issuer.publish(&[&key]);
    until("readiness", async || broker.probe("/readyz").await == 200).await;

    let before = issuer.fetches();
    let statuses =
        join_all((0..50).map(async |it| status(&broker, &token(&unknown, it)).await)).await;
    assert!(statuses == [401; 50] && issuer.fetches() - before < 10, "{statuses:?}");

    issuer.publish(&[]);
    assert_eq!(status(&broker, &token(&unknown, 0)).await, 503);
    assert_eq!((broker.probe("/readyz").await, status(&broker, &token(&key, 1)).await), (200, 200));
}

#[tokio::test]
async fn an_issuers_keys_may_be_under_a_private_authority_and_need_a_token() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let file = |flag: &str, content: String| {
        let path = directory.path().join(flag);
        std::fs::write(&path, content).unwrap();
        format!("--{flag}={}", path.display())
    };
    // A broker gives the keys' server its TLS.
    let tls =
        [file("tls-cert", made.cert.pem()), file("tls-key", made.signing_key.serialize_pem())];
    let (front, mut key_server) = brokered(&[&tls[0], &tls[1]]).await;
    let (key, issuer) = (Key::new("1"), Issuer::serve(&[]).await);
    let [name, audience] = issuer.flags();
    let url = format!("--jwks-url=https://{}/keys", front.address);
    let files = [file("jwks-ca", made.cert.pem()), file("jwks-token-file", "own\n".into())];
    let broker =
        Broker::start(&[&name, &audience, &url, &files[0], &files[1], "--passthrough"]).await;
    let fetch_of_keys = key_server.next().await;
    assert_eq!(fetch_of_keys.request.headers()["authorization"], "Bearer own");
    fetch_of_keys.answer(Response::builder(), json!({"keys": [key.public()]}).to_string());
    let agent = Agent::start(&broker.agent_socket());
    agent.serve("/page", Response::builder(), "");
    broker.probe("/readyz").await;
    assert_eq!(status(&broker, &key.sign(&issuer.claims())).await, 200);
}
