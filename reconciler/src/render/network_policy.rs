//! The NetworkPolicies that close a set's pods to all but the set itself and those in `allowFrom`.
//!
//! Policies add up, so a rule here overrides a namespace that denies by default. The kubelet's
//! probes need none, since a pod's own node may always reach it.

use k8s_openapi::{api::networking::v1::*, apimachinery::pkg::util::intstr::IntOrString};
use kube::ResourceExt;
use kynomesh_api::{AgentSet, AllowFrom, Security, names};
use kynomesh_proto::ports;
use serde_json::Value;

use super::{
    agent::AgentRenderer,
    build::build,
    meta::{self, Labels, Scope},
};

/// In Istio's ambient mode all traffic comes to this port, and the kubelet's probes from these addresses.
const AMBIENT_TUNNEL: u16 = 15008;
const AMBIENT_PROBES: [&str; 2] =
    ["169.254.7.127/32", "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"];

/// Ports, and who may reach them.
type Opening<'a> = (&'a [u16], Vec<NetworkPolicyPeer>);

impl AgentRenderer<'_> {
    pub(crate) fn network_policy(&self) -> Option<Value> {
        let security = &self.deploy.spec.security.as_ref()?.settings;
        let [traffic, metrics] = named_peers(security)?;
        let scope = self.scope();
        // An agent that may no longer sleep still gets the calls that the activator holds.
        let (agents, brokers) = match self.is_in_set {
            true => (
                vec![agents(&scope)],
                vec![pods(self.selector()), pods(scope.activator_selector())],
            ),
            false => Default::default(),
        };
        let spec = allow_only(
            self.selector(),
            is_ambient(security),
            [
                (&[ports::BROKER][..], [agents, traffic].concat()),
                (&[ports::BROKER_ADMIN], metrics),
                (&[ports::BROKER_SIBLINGS], brokers),
            ],
        );
        Some(scope.object(&self.deploy.name_any(), self.labels(&[]), spec))
    }
}

/// The names of the policies of the daemon, the activator and the journal, each with the policy if
/// there is to be one. The names have a dot, so that no agent's policy can have them.
pub(crate) fn set_policies(set: &AgentSet) -> [(String, Option<Value>); 3] {
    let scope = Scope::of_set(set);
    let named = set.spec.security.as_ref().and_then(named_peers);
    let policy = |part, openings: Vec<Opening>| {
        let name = format!("{}.{part}", scope.prefix);
        let spec = allow_only(
            scope.labels(&[(meta::COMPONENT, part)]),
            set.spec.security.as_ref().is_some_and(is_ambient),
            openings,
        );
        let labels = scope.labels(&[(meta::MANAGED_BY, meta::SET_CONTROLLER)]);
        let policy = named.is_some().then(|| scope.object(&name, labels, spec));
        (name, policy)
    };
    let [traffic, metrics] = named.clone().unwrap_or_default();
    let sleeper_ports: Vec<_> =
        (ports::FIRST_SLEEPING_AGENT..).take(set.spec.agents.len()).collect();
    let daemon = pods(scope.labels(&[(meta::COMPONENT, names::DAEMON)]));
    let clients = vec![agents(&scope), pods(scope.activator_selector()), daemon];
    let (journal_name, journal_policy) = policy(names::JOURNAL, vec![(&[ports::JOURNAL], clients)]);
    [
        policy(
            names::DAEMON,
            vec![
                (&[ports::DAEMON], vec![agents(&scope), pods(scope.activator_selector())]),
                (&[ports::DAEMON, ports::DAEMON_METRICS], metrics.clone()),
            ],
        ),
        policy(
            names::ACTIVATOR,
            vec![
                (&sleeper_ports, [vec![agents(&scope)], traffic].concat()),
                (&[ports::BROKER_ADMIN], metrics),
            ],
        ),
        (journal_name, journal_policy.filter(|_| set.spec.journal().is_enabled())),
    ]
}

/// Who may call and who may scrape, unless there are to be no policies.
fn named_peers(security: &Security) -> Option<[Vec<NetworkPolicyPeer>; 2]> {
    let AllowFrom { traffic, metrics, .. } = security.allow_from.clone().unwrap_or_default();
    security.has_network_policies().then(|| [traffic, metrics].map(Option::unwrap_or_default))
}

fn agents(scope: &Scope) -> NetworkPolicyPeer {
    pods(scope.labels(&[(meta::COMPONENT, "agent")]))
}

fn pods(labels: Labels) -> NetworkPolicyPeer {
    build!(NetworkPolicyPeer { pod_selector: meta::matching(labels) })
}

fn is_ambient(security: &Security) -> bool {
    security.allow_from.as_ref().is_some_and(|it| it.istio_ambient == Some(true))
}

fn allow_only<'a>(
    pods: Labels,
    is_ambient: bool,
    openings: impl IntoIterator<Item = Opening<'a>>,
) -> NetworkPolicy {
    let tcp = |&port: &u16| {
        build!(NetworkPolicyPort { port: IntOrString::Int(port.into()), protocol: "TCP" })
    };
    let tunnel = is_ambient.then_some(&AMBIENT_TUNNEL);
    // To Kubernetes an empty `from` means everyone.
    let rules = openings.into_iter().filter(|(_, from)| !from.is_empty()).map(|(ports, from)| {
        let ports = Vec::from_iter(ports.iter().chain(tunnel).map(tcp));
        build!(NetworkPolicyIngressRule { from, ports })
    });
    let probes =
        AMBIENT_PROBES.map(|cidr| build!(NetworkPolicyPeer { ip_block: build!(IPBlock { cidr }) }));
    let rules =
        rules.chain(is_ambient.then(|| build!(NetworkPolicyIngressRule { from: probes.to_vec() })));
    let spec = build!(NetworkPolicySpec {
        pod_selector: meta::matching(pods),
        policy_types: vec!["Ingress".to_owned()],
        ingress: Vec::from_iter(rules),
    });
    build!(NetworkPolicy { spec })
}
