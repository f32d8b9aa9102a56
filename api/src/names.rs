//! Names that kynomesh reserves in a set and in a pod.

/// The API group.
pub const GROUP: &str = "kynomesh.kyno.sh";

/// The namespace of an object that names none.
pub const DEFAULT_NAMESPACE: &str = "default";

/// The label that names a set's queue at the start-up gate.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// The suffix, after the set's name, of the Service that leads to the entry agent.
pub const INGRESS: &str = "ingress";
/// The suffix, after the set's name, of the daemon's objects. Also the name of its container.
pub const DAEMON: &str = "daemon";
/// The same for the activator, which only a set with an agent that may sleep has.
pub const ACTIVATOR: &str = "activator";
/// The journal's container, and the component in the labels of its objects.
pub const JOURNAL: &str = "journal";
/// The suffix, after an AgentDeploy's name, of its headless Service.
pub const HEADLESS: &str = "headless";

/// The container that runs the user's agent.
pub const AGENT_CONTAINER: &str = "agent";
/// The container that runs the broker.
pub const BROKER_CONTAINER: &str = "broker";
/// The container that prepares the run directory.
pub const INIT_CONTAINER: &str = "init-peers";

/// The broker's traffic port.
pub const BROKER_PORT: &str = "broker";
/// The broker's admin port.
pub const ADMIN_PORT: &str = "introspect";
/// The port for traffic between an agent's brokers.
pub const SIBLING_PORT: &str = "siblings";
/// The port on which an agent with no Kynomesh SDK serves HTTP.
pub const A2A_PORT: &str = "a2a";
/// The port on which it serves gRPC.
pub const A2A_GRPC_PORT: &str = "a2a-grpc";

/// The prefix of the volumes that kynomesh adds to a pod.
pub(crate) const VOLUME_PREFIX: &str = "kynomesh-";

/// The name of an object that belongs to a set or an AgentDeploy: `OWNER-PART`.
pub fn child_name(owner: &str, part: &str) -> String {
    format!("{owner}-{part}")
}

/// The name of a set's journal on a cluster. An agent may be named `journal`, but no agent's name
/// begins with a hyphen.
pub fn journal_name(set: &str) -> String {
    format!("{set}--{JOURNAL}")
}

/// The name of the Secret with the certificate of a set's operator.
pub fn operator_secret_name(set: &str) -> String {
    format!("{set}--operator")
}
