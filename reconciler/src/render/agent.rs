//! An AgentDeploy's names and labels, its two Services and its disruption budget.

use k8s_openapi::{
    api::{
        core::v1::{Service, ServicePort, ServiceSpec},
        policy::v1::*,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, names};
use kynomesh_proto::{ports, topology::Topology};
use serde_json::Value;

use super::{
    build::build,
    meta::{self, Labels, Scope},
};

/// Renders the objects of one AgentDeploy. They depend on whether a set owns it.
pub(crate) struct AgentRenderer<'a> {
    pub(crate) deploy: &'a AgentDeploy,
    pub(crate) is_in_set: bool,
}

impl AgentRenderer<'_> {
    pub(crate) fn scope(&self) -> Scope {
        let set = self.deploy.spec.agent_set_name.clone().filter(|_| self.is_in_set);
        let prefix = set.clone().unwrap_or_else(|| self.deploy.name_any());
        Scope { namespace: meta::namespace_of(self.deploy), prefix, set }
    }

    /// The replica count. An autoscaled agent is held within `min` and `max` here too, so that they
    /// apply before the daemon has started.
    pub(crate) fn replicas(&self) -> u32 {
        let spec = &self.deploy.spec;
        match spec.agent.scale.unwrap_or_default() {
            _ if self.may_sleep() && spec.replicas() == 0 => 0,
            scale if self.is_in_set && scale.is_enabled() => {
                spec.replicas().clamp(scale.min(), scale.max())
            }
            _ => spec.replicas(),
        }
    }

    pub(crate) fn may_sleep(&self) -> bool {
        self.is_in_set && self.deploy.spec.agent.may_sleep()
    }

    /// The names of the AgentDeploys that it calls.
    pub(crate) fn peers(&self) -> Vec<String> {
        let peers = self.deploy.spec.topology.iter().flat_map(|topology| &topology.peers);
        peers.filter(|peer| peer.url.is_none()).map(|peer| self.peer(&peer.name)).collect()
    }

    /// The topology as the agent gets it, and the broker's flags for the ports that it names.
    pub(super) fn topology(&self) -> (Topology, Vec<String>) {
        let url_of = |peer: &str| {
            format!("https://{}:{}", self.scope().host(&self.peer(peer)), ports::BROKER)
        };
        let mut topology = self.deploy.spec.topology.clone().unwrap_or_default().resolved(url_of);
        if !self.is_in_set || !self.deploy.spec.calls_through_broker() {
            return (topology, Vec::new());
        }
        let mut ports = ports::FIRST_PEER..;
        let flags = topology.route_through_broker(|| ports.next().ok_or(()));
        (topology, flags.unwrap_or_default())
    }

    /// What leads its brokers, and the activator, to the set's journal.
    pub(super) fn journal_variables(&self) -> Vec<(String, String)> {
        let journal = self.deploy.spec.journal.as_ref().filter(|_| self.is_in_set);
        journal.map(|it| it.variables(&self.scope().journal_address())).unwrap_or_default()
    }

    fn peer(&self, name: &str) -> String {
        names::child_name(self.deploy.spec.agent_set_name.as_deref().unwrap_or_default(), name)
    }

    /// The host names under which callers may reach the agent. Cards advertise the first. Every
    /// agent in a set gets the ingress names too, so that changing the entry agent needs no new
    /// certificate.
    pub(super) fn service_names(&self) -> Vec<String> {
        let scope = self.scope();
        let services =
            [Some(self.deploy.name_any()), self.is_in_set.then(|| scope.name(names::INGRESS))];
        let host_names = |service: String| {
            let host = scope.host(&service);
            [
                host.clone(),
                format!("{host}.cluster.local"),
                format!("{service}.{}", scope.namespace),
                service,
            ]
        };
        services.into_iter().flatten().flat_map(host_names).collect()
    }

    /// The pods' selector. Kubernetes lets it never change, so it depends on nothing in the spec.
    pub(crate) fn selector(&self) -> Labels {
        meta::labels(&[
            (meta::PART_OF, meta::PRODUCT),
            (meta::NAME, &self.deploy.name_any()),
            (meta::COMPONENT, "agent"),
            (meta::MANAGED_BY, meta::DEPLOY_CONTROLLER),
        ])
    }

    pub(super) fn labels(&self, more: &[(&str, &str)]) -> Labels {
        let mut labels = self.scope().labels(&[(meta::AGENT, &self.deploy.spec.agent.name)]);
        labels.extend(self.selector().into_iter().chain(meta::labels(more)));
        labels
    }

    pub(crate) fn services(&self) -> [Value; 2] {
        let service = |name: &str, kind, spec| {
            let spec = build!(ServiceSpec { selector: self.selector(), ..spec });
            let labels = self.labels(&[(meta::SERVICE_KIND, kind)]);
            self.scope().object(name, labels, build!(Service { spec }))
        };
        // A mesh carries calls to a pod's address only on the ports that a headless Service lists.
        let ports = vec![
            service_port((names::ADMIN_PORT, ports::BROKER_ADMIN)),
            tls_port((names::SIBLING_PORT, ports::BROKER_SIBLINGS)),
        ];
        let name = self.deploy.name_any();
        let headless =
            build!(ServiceSpec { ports, cluster_ip: "None", publish_not_ready_addresses: true });
        [
            service(&name, "clusterip", build!(ServiceSpec { ports: vec![traffic_port()] })),
            service(&names::child_name(&name, names::HEADLESS), names::HEADLESS, headless),
        ]
    }

    /// Allows one eviction at a time. While some pod cannot start, that would block a node's drain
    /// for ever, so then any pod may be evicted.
    pub(crate) fn disruption_budget(&self, has_failing_pod: bool) -> Value {
        let all = IntOrString::String("100%".to_owned());
        let spec = build!(PodDisruptionBudgetSpec {
            selector: meta::matching(self.selector()),
            max_unavailable: if has_failing_pod { all } else { IntOrString::Int(1) },
            unhealthy_pod_eviction_policy: "AlwaysAllow",
        });
        let budget = build!(PodDisruptionBudget { spec });
        self.scope().object(&self.deploy.name_any(), self.labels(&[]), budget)
    }
}

pub(super) fn traffic_port() -> ServicePort {
    service_port((names::BROKER_PORT, ports::BROKER))
}

/// A mesh passes its bytes on unread.
pub(super) fn tls_port(port: (&str, u16)) -> ServicePort {
    build!(ServicePort { app_protocol: "tls", ..service_port(port) })
}

/// With no `appProtocol`, since it takes both TLS and plaintext. A mesh then looks at each
/// connection, and a gateway would refuse `tcp`.
pub(super) fn service_port((name, port): (&str, u16)) -> ServicePort {
    build!(ServicePort { name, port, target_port: name })
}
