//! The volumes with which a broker or the activator checks callers.

use k8s_openapi::api::core::v1::*;
use kynomesh_api::{
    Security,
    caller_files::{self, API_KEYS, CA_FILE, CLUSTER, TOKEN_FILE},
};

use super::{build::build, container::mount};

/// Each is mounted in a folder of this.
pub(super) const DIRECTORY: &str = "/etc/kynomesh";
/// Kubernetes puts this ConfigMap in every namespace.
const CLUSTER_AUTHORITY: &str = "kube-root-ca.crt";

pub(super) fn of(security: Option<&Security>) -> Vec<(Volume, VolumeMount)> {
    let Some(security) = security else { return Vec::new() };
    let mut volumes = Vec::new();
    // If a Secret is missing, the pod goes on starting. Its broker then says so, and is unready.
    let secret = |secret_name: &str| build!(SecretVolumeSource { secret_name, optional: true });
    if let Some(name) = security.api_keys_secret() {
        volumes.push(in_folder(API_KEYS, build!(Volume { secret: secret(name) })));
    }
    for (folder, name) in caller_files::authorities(security.issuers()) {
        // The Secret may have the issuer's private key too.
        let items = vec![build!(KeyToPath { key: CA_FILE, path: CA_FILE })];
        let secret = build!(SecretVolumeSource { items, ..secret(name) });
        volumes.push(in_folder(&folder, build!(Volume { secret })));
    }
    if security.issuers().iter().any(caller_files::is_cluster) {
        let token = build!(ServiceAccountTokenProjection { path: TOKEN_FILE });
        let authority = build!(ConfigMapProjection { name: CLUSTER_AUTHORITY });
        let sources = vec![
            build!(VolumeProjection { service_account_token: token }),
            build!(VolumeProjection { config_map: authority }),
        ];
        let projected = build!(ProjectedVolumeSource { sources });
        volumes.push(in_folder(CLUSTER, build!(Volume { projected })));
    }
    volumes
}

fn in_folder(folder: &str, volume: Volume) -> (Volume, VolumeMount) {
    let name = format!("kynomesh-{folder}");
    let mount = mount((&name, &format!("{DIRECTORY}/{folder}")));
    (Volume { name, ..volume }, mount)
}
