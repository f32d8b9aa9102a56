//! An AgentDeploy's names and labels, its two Services, its disruption budget and its NetworkPolicy.

use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, names};
use kynomesh_proto::{ports, topology::Topology};
use serde_json::{Value, json};

use super::{
    json::overlay,
    meta::{self, Kind, Scope},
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
    pub(crate) fn selector(&self) -> Value {
        json!({
            meta::PART_OF: meta::PRODUCT,
            meta::NAME: self.deploy.name_any(),
            meta::COMPONENT: "agent",
            meta::MANAGED_BY: meta::DEPLOY_CONTROLLER,
        })
    }

    pub(super) fn labels(&self, more: Value) -> Value {
        let own = overlay(self.selector(), json!({meta::AGENT: self.deploy.spec.agent.name}));
        self.scope().labels(overlay(own, more))
    }

    pub(crate) fn services(&self) -> [Value; 2] {
        let name = self.deploy.name_any();
        let admin = json!({"name": names::ADMIN_PORT, "port": ports::BROKER_ADMIN, "targetPort": names::ADMIN_PORT});
        let headless =
            json!({"ports": [admin], "clusterIP": "None", "publishNotReadyAddresses": true});
        [
            (name.clone(), "clusterip", json!({"ports": [traffic_port()]})),
            (names::child_name(&name, names::HEADLESS), names::HEADLESS, headless),
        ]
        .map(|(name, kind, spec)| {
            let spec = json!({"spec": overlay(spec, json!({"selector": self.selector()}))});
            self.scope().object(
                Kind::Service,
                &name,
                self.labels(json!({meta::SERVICE_KIND: kind})),
                spec,
            )
        })
    }

    /// Closes every port of the pods but the broker's, so that no caller can go round the broker.
    /// There is none if the broker refuses nobody.
    pub(crate) fn network_policy(&self) -> Option<Value> {
        self.deploy.spec.security.as_ref().filter(|it| it.rules.refuses_callers())?;
        let (pods, tcp) = (
            json!({"matchLabels": self.selector()}),
            |port| json!({"port": port, "protocol": "TCP"}),
        );
        let activator =
            self.may_sleep().then(|| json!({"matchLabels": self.scope().activator_selector()}));
        let brokers: Vec<_> = [pods.clone()]
            .into_iter()
            .chain(activator)
            .map(|it| json!({"podSelector": it}))
            .collect();
        let spec = json!({
            "podSelector": pods,
            "policyTypes": ["Ingress"],
            "ingress": [
                {"ports": [tcp(ports::BROKER), tcp(ports::BROKER_ADMIN)]},
                {"ports": [tcp(ports::BROKER_SIBLINGS)], "from": brokers},
            ],
        });
        let (name, labels) = (self.deploy.name_any(), self.labels(json!({})));
        Some(self.scope().object(Kind::NetworkPolicy, &name, labels, json!({"spec": spec})))
    }

    /// Allows one eviction at a time. While some pod cannot start, that would block a node's drain
    /// for ever, so then any pod may be evicted.
    pub(crate) fn disruption_budget(&self, has_failing_pod: bool) -> Value {
        let spec = json!({
            "selector": {"matchLabels": self.selector()},
            "maxUnavailable": if has_failing_pod { json!("100%") } else { json!(1) },
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        let (name, labels) = (self.deploy.name_any(), self.labels(json!({})));
        self.scope().object(Kind::PodDisruptionBudget, &name, labels, json!({"spec": spec}))
    }
}

pub(super) fn traffic_port() -> Value {
    json!({"name": names::BROKER_PORT, "port": ports::BROKER, "targetPort": names::BROKER_PORT})
}
