//! Rules for the controller's configuration.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Findings, items, text};
use crate::{
    configuration::{Configuration, Integrations, LeaderElection, Workers},
    names::GROUP,
};

const MAX_VISIBLE_POSITIONS: u32 = 4000;
/// One call in about three hours.
const MIN_QPS: f64 = 1e-4;

impl Configuration {
    /// Checks every rule. A controller does not start if there is a fault.
    pub fn validate(&self) -> Findings {
        let mut found = Findings::default();
        found.check("namespace", self.namespace.as_ref(), text::label);
        found.check_election(&self.leader_election);
        found.check_listeners(&self.clone().complete(None));
        found.check_workers(&self.controller);
        found.check_integrations(&self.integrations);

        let certificates = &self.internal_cert_management;
        let at = |field| format!("internalCertManagement.webhook{field}Name");
        found.check(&at("Service"), Some(&certificates.webhook_service_name), text::name);
        found.check(&at("Secret"), Some(&certificates.webhook_secret_name), text::subdomain);
        if self.client_connection.qps < MIN_QPS {
            found.fault("clientConnection.qps", format!("write {MIN_QPS} or more"));
        }
        for (path, count) in [
            ("clientConnection.burst", self.client_connection.burst),
            ("webhook.port", self.webhook.port.into()),
        ] {
            if count == 0 {
                found.fault(path, "write 1 or more");
            }
        }
        if self.queue_visibility.cluster_queues.max_count > MAX_VISIBLE_POSITIONS {
            found.fault(
                "queueVisibility.clusterQueues.maxCount",
                format!("write 0 to {MAX_VISIBLE_POSITIONS}"),
            );
        }
        let gate = &self.wait_for_pods_ready;
        if gate.block_admission == Some(true) && !gate.enable {
            found.warn("waitForPodsReady.blockAdmission", "has no effect without enable");
        }
        found
    }
}

impl Findings {
    fn check_election(&mut self, election: &LeaderElection) {
        let at = |field| format!("leaderElection.{field}");
        let LeaderElection { lease_duration, renew_deadline, retry_period, .. } = election;
        if lease_duration <= renew_deadline {
            self.fault(
                &at("leaseDuration"),
                format!("write more than renewDeadline, {renew_deadline}"),
            );
        }
        if renew_deadline <= retry_period {
            self.fault(
                &at("renewDeadline"),
                format!("write more than retryPeriod, {retry_period}"),
            );
        }
        let written = |text| Some(text).filter(|text: &&String| !text.is_empty());
        self.check_one_of(&at("resourceLock"), written(&election.resource_lock), &["leases"]);
        self.check(&at("resourceName"), written(&election.resource_name), text::subdomain);
        self.check(&at("resourceNamespace"), written(&election.resource_namespace), text::label);
    }

    fn check_listeners(&mut self, config: &Configuration) {
        let (health, webhook) = (&config.health, &config.webhook);
        let [ready, live] = [&health.readiness_endpoint_name, &health.liveness_endpoint_name]
            .map(|name| format!("/{}", name.trim_start_matches('/')));
        self.check("health.readinessEndpointName", Some(&ready), text::path);
        self.check("health.livenessEndpointName", Some(&live), text::path);
        if ready == live {
            self.fault(
                "health.readinessEndpointName",
                "is the liveness probe's too; choose another",
            );
        }
        let host = Some(&webhook.host).filter(|it| !it.is_empty() && it.parse::<IpAddr>().is_err());
        self.check("webhook.host", host, text::subdomain);

        let mut taken = vec![("webhook.port", (&*webhook.host, webhook.port))];
        for (path, address) in [
            ("health.healthProbeBindAddress", &health.health_probe_bind_address),
            ("metrics.bindAddress", &config.metrics.bind_address),
            ("pprofBindAddress", &config.pprof_bind_address),
        ] {
            let Some(address) = address.parts().filter(|(_, port)| *port != 0) else { continue };
            if let Some((other, _)) = taken.iter().find(|(_, other)| *other == address) {
                self.fault(path, format!("is taken by {other}; choose another port"));
            }
            taken.push((path, address));
        }
    }

    fn check_workers(&mut self, workers: &Workers) {
        let path = "controller.groupKindConcurrency";
        let ours = Workers::KINDS.map(|kind| format!("{kind}.{GROUP}"));
        for (kind, _) in workers.group_kind_concurrency.iter().filter(|(_, count)| **count == 0) {
            self.fault(&format!("{path}[{kind:?}]"), "write 1 or more");
        }
        let others: Vec<_> =
            workers.group_kind_concurrency.keys().filter(|kind| !ours.contains(kind)).collect();
        if !others.is_empty() {
            self.warn(path, format!("{others:?} have no effect; the kinds here are {ours:?}"));
        }
    }

    fn check_integrations(&mut self, Integrations { frameworks, pod_options }: &Integrations) {
        let kueue_only: Vec<_> = frameworks.iter().filter(|it| *it != "pod").collect();
        if !kueue_only.is_empty() {
            self.warn(
                "integrations.frameworks",
                format!("{kueue_only:?} have no effect here; only \"pod\" has"),
            );
        }
        self.check_selector(
            "integrations.podOptions.namespaceSelector",
            &pod_options.namespace_selector,
        );
        self.check_selector("integrations.podOptions.podSelector", &pod_options.pod_selector);
    }

    fn check_selector(&mut self, path: &str, selector: &LabelSelector) {
        self.check_labels(&format!("{path}.matchLabels"), &selector.match_labels);
        for (path, expression) in
            items(&format!("{path}.matchExpressions"), &selector.match_expressions)
        {
            let operators = ["In", "NotIn", "Exists", "DoesNotExist"];
            self.check(&format!("{path}.key"), Some(&expression.key), text::key);
            self.check_one_of(&format!("{path}.operator"), Some(&expression.operator), &operators);
            let path = format!("{path}.values");
            let values = items(&path, &expression.values);
            match (&*expression.operator, values.is_empty()) {
                ("In" | "NotIn", true) => self.fault(&path, "is missing; list at least one value"),
                ("Exists" | "DoesNotExist", false) => {
                    self.fault(&path, "has no meaning here; remove it")
                }
                _ => {}
            }
            for (path, value) in values {
                self.check(&path, Some(value), text::label_value);
            }
        }
    }
}
