//! The files with which a broker checks callers. Each kind has a folder, and all lie side by side.

use kynomesh_proto::security::{IssuerFiles, JwtIssuer};
use serde_json::{Value, json};

/// The folder of the Secret with the API keys.
pub const API_KEYS: &str = "api-keys";
/// The folder with the cluster's authority, and a token of the pod's service account.
pub const CLUSTER: &str = "cluster-issuer";
/// The file with an authority's certificates.
pub const CA_FILE: &str = "ca.crt";
/// The file with that token.
pub const TOKEN_FILE: &str = "token";

/// The API server, as its pods reach it. Its own OpenID configuration names an outside address.
const CLUSTER_ORIGIN: &str = "https://kubernetes.default.svc";
const CLUSTER_KEYS_PATH: &str = "/openid/v1/jwks";

/// Each folder with an issuer's private authority, and the name of its Secret.
pub fn authorities(issuers: &[JwtIssuer]) -> impl Iterator<Item = (String, &str)> {
    let issuers = issuers.iter().enumerate();
    issuers.filter_map(|(index, it)| Some((authority_folder(index), it.ca_secret_name.as_deref()?)))
}

fn authority_folder(index: usize) -> String {
    format!("issuer-ca-{index}")
}

/// Whether the API server has its keys. No other server ever gets the pod's token.
pub fn is_cluster(issuer: &JwtIssuer) -> bool {
    let rest = issuer.jwks_url.as_ref().unwrap_or(&issuer.issuer).strip_prefix(CLUSTER_ORIGIN);
    let path = rest.map(|rest| rest.strip_prefix(".cluster.local").unwrap_or(rest));
    matches!(path, Some("" | "/" | CLUSTER_KEYS_PATH))
}

/// The value of `--jwt` for the issuer at `index`.
pub(crate) fn for_broker(issuer: &JwtIssuer, index: usize, directory: &str) -> Value {
    let file = |folder: &str, name| Some(format!("{directory}/{folder}/{name}").into());
    let (mut settings, mut files) = (issuer.clone(), IssuerFiles::default());
    if is_cluster(issuer) {
        settings.jwks_url = Some(format!("{CLUSTER_ORIGIN}{CLUSTER_KEYS_PATH}"));
        (files.ca_file, files.token_file) = (file(CLUSTER, CA_FILE), file(CLUSTER, TOKEN_FILE));
    }
    if settings.ca_secret_name.take().is_some() {
        files.ca_file = file(&authority_folder(index), CA_FILE);
    }
    let fields = [json!(settings), json!(files)].into_iter();
    fields.filter_map(|it| it.as_object().cloned()).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_api_server_gets_the_pods_token() {
        for (fields, gets_token) in [
            (json!({"issuer": "https://kubernetes.default.svc.cluster.local"}), true),
            (json!({"jwksURL": "https://kubernetes.default.svc/openid/v1/jwks"}), true),
            (json!({"issuer": "https://kubernetes.default.svc.evil.test"}), false),
            (json!({"issuer": "https://kubernetes.default.svc@evil.test"}), false),
            (json!({"issuer": CLUSTER_ORIGIN, "jwksURL": "https://keys.test"}), false),
        ] {
            let mut issuer = fields.clone();
            issuer["audiences"] = json!(["team"]);
            issuer["issuer"] = fields["issuer"].as_str().unwrap_or("https://login.test").into();
            let flag = for_broker(&serde_json::from_value(issuer).unwrap(), 0, "/d");
            assert_eq!(flag["tokenFile"] == "/d/cluster-issuer/token", gets_token, "{fields}");
        }
    }
}
