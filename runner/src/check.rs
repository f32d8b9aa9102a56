//! Finds the fields of a valid set that cannot work under `kynomesh up`, or have no effect there.

use std::env;

use kynomesh_api::{AgentDeploy, AgentSet, ContainerTemplate, Findings, Security, caller_files};
use serde_json::{Value, json};

use crate::{
    journal::JournalSettings,
    program::{Program, ReplicaSettings, SELF_COMMANDS, broker_variables},
    values::ValueSources,
};

const AGENT_FIELDS: [&str; 9] = [
    "name",
    "container",
    "scale",
    "rateLimit",
    "a2a",
    "conversations",
    "updateStrategy",
    "brokerContainer",
    "terminationGracePeriodSeconds",
];
const CLUSTER_JOURNAL_FIELDS: [&str; 2] = ["storageClassName", "replicas"];
const CONTAINER_FIELDS: [&str; 5] = ["command", "args", "env", "envFrom", "ports"];

pub(crate) fn check(set: &AgentSet, values: &ValueSources, findings: &mut Findings) {
    let check_sources = |path: String, container: Option<&ContainerTemplate>, findings: &mut _| {
        container.map(|container| values.variables(&path, container, findings));
    };
    for (index, (agent, deploy)) in set.spec.agents.iter().zip(set.deploys()).enumerate() {
        let path = format!("spec.agents[{index}]");
        let (deploy, of_broker) = (values.resolve(deploy), format!("{path}.brokerContainer"));
        check_program(&format!("{path}.container"), &deploy, findings);
        if let Err(error) = broker_variables(&deploy) {
            findings.fault(&of_broker, format!("{error:#}"));
        }
        check_sources(of_broker, agent.broker_container.as_ref(), findings);
        let fields = json!(agent);
        let of_container = other_fields(&fields["container"], &CONTAINER_FIELDS);
        let unused = of_container.map(|field| format!("container.{field}"));
        warn_unused(&path, unused.chain(unused_of_agent(&fields)), findings);
        check_sources(format!("{path}.container"), Some(&agent.container.settings), findings);
    }
    if let Some(name) = set.spec.security.as_ref().and_then(Security::api_keys_secret) {
        let path = "spec.security.callers.apiKeys.secretName";
        match values.secret(name).map(|secret| secret.keys().find(|it| !is_secret_key(it))) {
            None => {
                findings.fault(path, format!("needs the Secret {name:?}; give it in a YAML file"))
            }
            Some(Some(key)) => findings.fault(
                path,
                format!("{key:?} is no name for a caller; use letters, digits and -_."),
            ),
            Some(None) => {}
        }
    }
    for (_, name) in set.spec.security.iter().flat_map(|it| caller_files::authorities(it.issuers()))
    {
        if values.secret(name).is_none_or(|it| !it.contains_key(caller_files::CA_FILE)) {
            let message = format!("needs the Secret {name:?} with ca.crt; give it in a YAML file");
            findings.fault("spec.security.callers.jwt", message);
        }
    }
    let journal = set.spec.journal();
    JournalSettings::read(&journal, values, findings);
    let unused = CLUSTER_JOURNAL_FIELDS.into_iter().filter(|it| !json!(journal)[it].is_null());
    warn_unused("spec.journal", unused.map(str::to_owned), findings);
    let allow_from = set.spec.security.iter().flat_map(|it| &it.allow_from);
    warn_unused("spec.security", allow_from.map(|_| "allowFrom".to_owned()), findings);
    warn_unused("spec", set.spec.drift_reload.iter().map(|_| "driftReload".to_owned()), findings);
    let (path, templates) =
        ("spec.templates.agent", set.spec.templates.clone().unwrap_or_default());
    let of_broker = templates.agent.as_ref().and_then(|it| it.broker_container.as_ref());
    check_sources(format!("{path}.brokerContainer"), of_broker, findings);
    warn_unused(path, unused_of_agent(&json!(templates.agent)), findings);
    warn_unused("spec.templates.daemon", other_fields(&json!(templates.daemon), &[]), findings);
}

/// Kubernetes' rule, which makes it a file's name too.
fn is_secret_key(key: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    (1..=253).contains(&key.len()) && key.chars().all(is_allowed) && !key.starts_with('.')
}

fn unused_of_agent(agent: &Value) -> impl Iterator<Item = String> {
    let nested = |field: &'static str, used| {
        other_fields(&agent[field], used).map(move |inner| format!("{field}.{inner}"))
    };
    nested("brokerContainer", &["env", "envFrom"])
        .chain(nested("updateStrategy", &["type", "halt", "canary"]))
        .chain(other_fields(agent, &AGENT_FIELDS))
}

fn check_program(path: &str, deploy: &AgentDeploy, findings: &mut Findings) {
    let program = match Program::of(deploy, ReplicaSettings::default()) {
        Ok(program) => program,
        Err(error) => return findings.fault(path, format!("{error:#}")),
    };
    let path = format!("{path}.command");
    // The message has the command as written, since its expansion may hold a Secret's value.
    let written = deploy.spec.agent.container.command.iter().flatten().next();
    let Some((executable, written)) = program.argv.first().zip(written) else {
        return findings.fault(
            &path,
            "is missing, and images run only on a cluster; name the program to start",
        );
    };
    let search = program.variable("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
    let here = env::current_dir().unwrap_or_default();
    if !SELF_COMMANDS.contains(&executable.as_str())
        && which::which_in(executable, search, here).is_err()
    {
        let remedy = "install it, or give its path from the current directory";
        findings.fault(&format!("{path}[0]"), format!("there is no program {written:?}; {remedy}"));
    }
}

fn other_fields<'a>(object: &'a Value, used: &'a [&str]) -> impl Iterator<Item = String> {
    let fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
    fields.filter(|field| !used.contains(&field.as_str())).cloned()
}

fn warn_unused(path: &str, unused: impl Iterator<Item = String>, findings: &mut Findings) {
    let unused: Vec<_> = unused.collect();
    if !unused.is_empty() {
        findings.warn(path, format!("no effect outside a cluster: {}", unused.join(", ")));
    }
}
