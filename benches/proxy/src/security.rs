//! What it costs to know each caller and to keep their tasks private.

use std::{convert::Infallible, fs};

use anyhow::Result;
use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp, jwk::Jwk};
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    load::{Binding, Load},
    proxy::{Proxy, ProxyKind},
    rounds::cpu_medians,
    testbed::Testbed,
};

const KEY: &str = "0123456789abcdef0123456789abcdef";
const ISSUER: &str = "https://login.test";

/// All brokers are of this build.
pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    let keys = testbed.directory.path().join("keys");
    fs::create_dir(&keys)?;
    fs::write(keys.join("alice"), KEY)?;
    let (token, jwks_url) = start_issuer().await?;
    let for_keys = vec![format!("--api-keys-dir={}", keys.display()), "--isolate-tasks".into()];
    let for_tokens = vec![
        format!("--jwt-issuer={ISSUER}"),
        "--jwt-audience=team".into(),
        format!("--jwks-url={jwks_url}"),
        "--isolate-tasks".into(),
    ];
    let (with_key, with_token) =
        (Some(("x-api-key", KEY.to_owned())), Some(("authorization", format!("Bearer {token}"))));
    let kinds = [
        (Vec::new(), None),
        (Vec::new(), with_key.clone()),
        (for_keys, with_key),
        (Vec::new(), with_token.clone()),
        (for_tokens, with_token),
    ];
    let start = async |(flags, header): &(Vec<String>, Option<_>)| {
        Proxy::start_with_credential(testbed, ProxyKind::ThisBuild, flags, header.clone()).await
    };
    let load = Load::on(Binding::JsonRpc);
    let measure =
        async |broker: &Proxy| Ok([load.cpu_per_call(testbed, broker, &[&broker.process]).await?]);
    let [micros] = cpu_medians(&kinds, rounds, start, measure).await?;
    println!(
        "\nMicroseconds of CPU for each JSON-RPC call, as the median of {rounds} interleaved rounds\n"
    );
    println!(
        "| Credential | Passed on unchecked | Checked, with private tasks | Ratio | Ratio to a call with none |"
    );
    println!("{}|", "|---".repeat(5));
    for (name, [off, on]) in ["A key", "A token"].iter().zip(micros[1..].as_chunks().0) {
        println!("| {name} | {off:.1} | {on:.1} | {:.2} | {:.2} |", on / off, on / micros[0]);
    }
    Ok(())
}

/// Returns a token of about 700 bytes, and the URL of the key that verifies it.
async fn start_issuer() -> Result<(String, String)> {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let key = EncodingKey::from_ec_der(&pair.serialize_der());
    let expiry = get_current_timestamp() + 3600;
    let claims = json!({"iss": ISSUER, "aud": "team", "sub": "alice", "exp": expiry, "scope": "x".repeat(350)});
    let token = encode(&Header::new(Algorithm::ES256), &claims, &key)?;
    let page =
        Bytes::from(json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?]}).to_string());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service =
                service_fn(async |_| Ok::<_, Infallible>(Response::new(Full::new(page.clone()))));
            let _ = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service)
                .await;
        }
    });
    Ok((token, url))
}
