//! An issuer of JWTs.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, http::StatusCode, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(crate) struct Issuer {
    pub(crate) url: String,
    /// The keys that it publishes, or none while it is down, and how often they have been fetched.
    state: Arc<Mutex<(Vec<Jwk>, usize)>>,
}

pub(crate) struct Key(pub(crate) &'static str, pub(crate) EncodingKey);

impl Key {
    pub(crate) fn new(id: &'static str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self(id, EncodingKey::from_ec_der(&pair.serialize_der()))
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        encode(
            &Header { kid: Some(self.0.into()), ..Header::new(Algorithm::ES256) },
            claims,
            &self.1,
        )
        .unwrap()
    }

    pub(crate) fn public(&self) -> Jwk {
        let mut key = Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap();
        key.common.key_id = Some(self.0.into());
        key
    }
}

impl Issuer {
    pub(crate) async fn serve(keys: &[&Key]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let this = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        this.publish(keys);
        let (state, configuration) = (
            this.state.clone(),
            json!({"issuer": this.url, "jwks_uri": format!("{}/keys", this.url)}),
        );
        let keys = async move || {
            let mut state = state.lock().unwrap();
            state.1 += 1;
            let of_unknown_kind = json!({"kty": "future"});
            let all: Vec<_> =
                state.0.iter().map(|key| json!(key)).chain([of_unknown_kind]).collect();
            if state.0.is_empty() {
                Err(StatusCode::BAD_GATEWAY)
            } else {
                Ok(Json(json!({"keys": all})))
            }
        };
        let routes =
            Router::new().route("/.well-known/openid-configuration", get(Json(configuration)));
        tokio::spawn(axum::serve(listener, routes.route("/keys", get(keys))).into_future());
        this
    }

    /// With these a broker takes its tokens.
    pub(crate) fn flags(&self) -> [String; 2] {
        [format!("--jwt-issuer={}", self.url), "--jwt-audience=team".into()]
    }

    pub(crate) fn publish(&self, keys: &[&Key]) {
        self.state.lock().unwrap().0 = keys.iter().map(|key| key.public()).collect();
    }

    pub(crate) fn fetches(&self) -> usize {
        self.state.lock().unwrap().1
    }

    /// Good claims, with one changed. A null removes it.
    pub(crate) fn claims_with(&self, name: &str, value: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": "team", "sub": "al ice", "exp": get_current_timestamp() + 3600});
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    pub(crate) fn claims(&self) -> Value {
        self.claims_with("other", Value::Null)
    }
}
