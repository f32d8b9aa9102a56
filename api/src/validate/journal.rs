//! Rules for `journal`.

use super::{Findings, items, text};
use crate::{Journal, parse_size};

/// A smaller store would have no room beside its own tables and indexes.
const MIN_BYTES: u64 = 1 << 20;
/// Keeps the size of the volume claim within what Kubernetes can count.
const MAX_BYTES: u64 = 1 << 50;
const MAX_REPLICAS: u32 = 100;

impl Findings {
    pub(super) fn check_journal(&mut self, journal: &Journal) {
        let path = |field: &str| format!("spec.journal.{field}");
        if journal.retention_seconds == Some(0) {
            let message = "is 0; write 1 or more, or set enabled to false to record nothing";
            self.fault(&path("retentionSeconds"), message);
        }
        self.check(&path("maxSize"), journal.max_size.as_ref().map(|it| &it.0), max_size);
        self.check(&path("storageClassName"), journal.storage_class_name.as_ref(), text::subdomain);
        self.check(&path("keySecretName"), journal.key_secret_name.as_ref(), text::subdomain);
        self.check_credential_headers(&journal.credential_headers);
        if !journal.is_enabled() && journal.deduplicate.as_ref().is_some_and(|it| !it.is_empty()) {
            self.fault(
                &path("deduplicate"),
                "the keys are kept in the journal; turn that on, or remove this",
            );
        }
        for (path, range) in items(&path("webhookRanges"), &journal.webhook_ranges) {
            self.check(&path, Some(range), text::cidr);
        }
        if !(1..=MAX_REPLICAS).contains(&journal.replicas()) {
            let message = format!("write 1 to {MAX_REPLICAS}, or set enabled to false for none");
            self.fault(&path("replicas"), message);
        } else if journal.replicas() > 1 && journal.postgres.is_none() {
            let message = "the embedded store has room for one pod; write 1, or add postgres";
            self.fault(&path("replicas"), message);
        }
        if let Some(postgres) = &journal.postgres {
            self.check(&path("postgres.secretName"), Some(&postgres.secret_name), text::subdomain);
            self.check(&path("postgres.key"), postgres.key.as_ref(), text::secret_entry);
            if journal.storage_class_name.is_some() {
                self.warn(&path("storageClassName"), "has no effect with postgres");
            }
        }
    }

    pub(super) fn check_credential_headers(&mut self, headers: &Option<Vec<String>>) {
        for (path, header) in items("spec.journal.credentialHeaders", headers) {
            self.check(&path, Some(header), text::header_name);
        }
    }
}

fn max_size(text: &str) -> Option<String> {
    match parse_size(text) {
        Ok(MIN_BYTES..=MAX_BYTES) => None,
        Ok(_) => Some(format!("is {text:?}; write a size from 1Mi to 1Pi")),
        Err(error) => Some(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::AgentSet;

    #[test]
    fn each_setting_that_cannot_work_is_named() {
        let postgres = json!({"secretName": "team-db"});
        for (journal, faults) in [
            (json!({}), &[][..]),
            (json!({"maxSize": "1.5Gi", "credentialHeaders": ["X-User"], "replicas": 1}), &[]),
            (json!({"maxSize": 2_000_000, "postgres": postgres, "replicas": 3}), &[]),
            (json!({"maxSize": "1GB", "retentionSeconds": 0}), &["retentionSeconds", "maxSize"]),
            (json!({"maxSize": "500m"}), &["maxSize"]),
            (json!({"maxSize": "1Ki"}), &["maxSize"]),
            (json!({"maxSize": "2Ei"}), &["maxSize"]),
            (json!({"replicas": 2}), &["replicas"]),
            (json!({"replicas": 0, "postgres": postgres}), &["replicas"]),
            (
                json!({"postgres": {"secretName": "A", "key": "a/b"}}),
                &["postgres.secretName", "postgres.key"],
            ),
            (
                json!({"storageClassName": "", "keySecretName": "a b"}),
                &["storageClassName", "keySecretName"],
            ),
            (
                json!({"credentialHeaders": ["a,b", ""], "webhookRanges": ["::/0", "10.0.0.1"]}),
                &["credentialHeaders[0]", "credentialHeaders[1]", "webhookRanges[1]"],
            ),
        ] {
            let agents = json!([{"name": "a", "container": {"image": "a"}}]);
            let spec = json!({"pattern": "Supervisor", "entry": "a", "agents": agents, "journal": journal});
            let found = AgentSet::new("s", serde_json::from_value(spec).unwrap()).validate().faults;
            let found: Vec<_> =
                found.iter().map(|it| it.path.trim_start_matches("spec.journal.")).collect();
            assert_eq!(found, faults, "{journal}");
        }
    }
}
