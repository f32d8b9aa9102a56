//! Rules for what goes into a pod. Names, ports and mounts must not clash with each other, or with
//! those that kynomesh adds.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ContainerPort, VolumeMount};
use kynomesh_proto::{ports, sdk::RUN_DIRECTORY};

use super::{Findings, items, text};
use crate::{Agent, ContainerTemplate, PodTemplate, Probe, names};

impl Findings {
    pub(super) fn check_agent_pod(&mut self, path: &str, agent: &Agent) {
        let at = |field: &str| format!("{path}.{field}");
        let container = &agent.container;
        self.check_pod(path, &agent.pod);
        self.check_container(&at("container"), &Some(container.settings.clone()));
        self.check_container(&at("brokerContainer"), &agent.broker_container);
        self.check_container(&at("initContainer"), &agent.init_container);
        self.check_probe(&at("container.readinessProbe"), container.readiness_probe, i32::MAX);
        self.check_probe(&at("container.livenessProbe"), container.liveness_probe, 1);
        self.check_probe(&at("container.startupProbe"), container.startup_probe, 1);

        let mut volumes = BTreeSet::new();
        for (path, volume) in items(&at("volumes"), &agent.volumes) {
            let is_reserved = volume.name.starts_with(names::VOLUME_PREFIX);
            self.check_new_name(&path, &volume.name, is_reserved, &mut volumes);
        }
        self.check_ports(&at("container"), &container.ports);
        self.check_mounts(&at("container"), &container.volume_mounts, &volumes);
        if container.port(names::A2A_GRPC_PORT).is_some()
            && container.port(names::A2A_PORT).is_none()
        {
            let remedy = "add the HTTP port, named a2a, or name this one a2a if it is the only one";
            self.fault(&at("container.ports"), format!("has a2a-grpc alone; {remedy}"));
        }

        let reserved = [names::AGENT_CONTAINER, names::BROKER_CONTAINER, names::INIT_CONTAINER];
        let mut containers = BTreeSet::new();
        let (init, sidecars) = (&agent.init_containers, &agent.sidecars);
        for (path, other) in
            [items(&at("initContainers"), init), items(&at("sidecars"), sidecars)].concat()
        {
            self.check_new_name(
                &path,
                &other.name,
                reserved.contains(&&*other.name),
                &mut containers,
            );
            self.check_ports(&path, &other.ports);
            self.check_mounts(&path, &other.volume_mounts, &volumes);
            if other.image.as_ref().is_none_or(String::is_empty) {
                self.fault(&format!("{path}.image"), "is missing; name the image to run");
            }
        }
    }

    pub(super) fn check_pod(&mut self, path: &str, pod: &PodTemplate) {
        let metadata = pod.metadata.clone().unwrap_or_default();
        self.check_labels(&format!("{path}.metadata.labels"), &metadata.labels);
        for key in metadata.annotations.iter().flat_map(BTreeMap::keys) {
            // Unlike a label's, an annotation's prefix may have capitals.
            let path = format!("{path}.metadata.annotations[{key:?}]");
            self.check(&path, Some(&key.to_ascii_lowercase()), text::key);
        }
        self.check_labels(&format!("{path}.nodeSelector"), &pod.node_selector);
        let policies = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
        self.check_one_of(&format!("{path}.dnsPolicy"), pod.dns_policy.as_ref(), &policies);
    }

    pub(super) fn check_container(&mut self, path: &str, container: &Option<ContainerTemplate>) {
        let Some(container) = container else {
            return;
        };
        let policy = container.image_pull_policy.as_ref();
        self.check_one_of(
            &format!("{path}.imagePullPolicy"),
            policy,
            &["Always", "IfNotPresent", "Never"],
        );
        for (path, variable) in items(&format!("{path}.env"), &container.env) {
            self.check(&format!("{path}.name"), Some(&variable.name), text::variable_name);
            if variable.value_from.is_some() && variable.value.iter().any(|it| !it.is_empty()) {
                self.fault(&path, "has both value and valueFrom; keep one");
            }
        }
        let resources = container.resources.clone().unwrap_or_default();
        for (field, amounts) in [("limits", resources.limits), ("requests", resources.requests)] {
            for (name, amount) in amounts.iter().flatten() {
                self.check(
                    &format!("{path}.resources.{field}[{name:?}]"),
                    Some(&amount.0),
                    text::quantity,
                );
            }
        }
    }

    pub(super) fn check_labels(&mut self, path: &str, labels: &Option<BTreeMap<String, String>>) {
        for (key, value) in labels.iter().flatten() {
            self.check(&format!("{path}[{key:?}]"), Some(key), text::key);
            self.check(&format!("{path}[{key:?}]"), Some(value), text::label_value);
        }
    }

    fn check_probe(&mut self, path: &str, probe: Option<Probe>, max_successes: i32) {
        let probe = probe.unwrap_or_default();
        for (field, value, least) in [
            ("initialDelaySeconds", probe.initial_delay_seconds, 0),
            ("timeoutSeconds", probe.timeout_seconds, 1),
            ("periodSeconds", probe.period_seconds, 1),
            ("successThreshold", probe.success_threshold, 1),
            ("failureThreshold", probe.failure_threshold, 1),
        ] {
            if value.is_some_and(|value| value < least) {
                self.fault(&format!("{path}.{field}"), format!("write {least} or more"));
            }
        }
        if probe.success_threshold > Some(max_successes) {
            self.fault(
                &format!("{path}.successThreshold"),
                "write 1; only readiness can need more",
            );
        }
    }

    fn check_new_name(
        &mut self,
        path: &str,
        name: &String,
        is_reserved: bool,
        taken: &mut BTreeSet<String>,
    ) {
        let path = format!("{path}.name");
        self.check(&path, Some(name), text::label);
        if is_reserved {
            self.fault(&path, format!("{name:?} is reserved; choose another name"));
        } else if !taken.insert(name.clone()) {
            self.fault(&path, format!("{name:?} is used twice; choose another name"));
        }
    }

    /// A port's name has to be unique only within its container.
    fn check_ports(&mut self, path: &str, ports: &Option<Vec<ContainerPort>>) {
        let taken = &mut BTreeSet::new();
        for (path, port) in items(&format!("{path}.ports"), ports) {
            if let Some(name) = &port.name {
                let is_reserved = [names::BROKER_PORT, names::ADMIN_PORT, names::SIBLING_PORT]
                    .contains(&name.as_str());
                self.check_new_name(&path, name, is_reserved, taken);
                self.check(&format!("{path}.name"), Some(name), text::port_name);
            }
            let path = format!("{path}.containerPort");
            match u16::try_from(port.container_port) {
                Ok(number @ ports::BROKER..=ports::BROKER_SIBLINGS) => {
                    self.fault(&path, format!("{number} is the broker's; choose another port"));
                }
                Ok(1..) => {}
                _ => self.fault(&path, "write 1 to 65535"),
            }
        }
    }

    fn check_mounts(
        &mut self,
        path: &str,
        mounts: &Option<Vec<VolumeMount>>,
        volumes: &BTreeSet<String>,
    ) {
        for (path, mount) in items(&format!("{path}.volumeMounts"), mounts) {
            // Allowing only the user's own volumes also keeps the broker's keys out of the user's
            // containers.
            if !volumes.contains(&mount.name) {
                self.fault(
                    &format!("{path}.name"),
                    format!("{:?} is not in volumes; add it there", mount.name),
                );
            }
            if mount.mount_path.trim_end_matches('/') == RUN_DIRECTORY {
                self.fault(
                    &format!("{path}.mountPath"),
                    "is the run directory; choose another path",
                );
            }
        }
    }
}
