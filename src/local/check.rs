//! Finds the fields of a valid set that cannot work under `kynomesh up`, or have no effect there.

use std::env;

use kynomesh_api::{AgentDeploy, AgentSet, Findings};
use serde_json::{Value, json};

use super::program::{Program, ReplicaSettings, SELF_COMMANDS};

const AGENT_FIELDS: [&str; 8] = [
    "name",
    "container",
    "scale",
    "rateLimit",
    "a2a",
    "conversations",
    "brokerContainer",
    "terminationGracePeriodSeconds",
];
const CONTAINER_FIELDS: [&str; 5] = ["command", "args", "env", "envFrom", "ports"];

pub(crate) fn check(set: &AgentSet, findings: &mut Findings) {
    for (index, (agent, deploy)) in set.spec.agents.iter().zip(set.deploys()).enumerate() {
        let path = format!("spec.agents[{index}]");
        check_program(&format!("{path}.container"), &deploy, findings);
        let agent = json!(agent);
        check_environment(&format!("{path}.container"), &agent["container"], findings);
        let of_container = other_fields(&agent["container"], &CONTAINER_FIELDS);
        let unused = of_container.map(|field| format!("container.{field}"));
        warn_unused(&path, unused.chain(unused_of_agent(&agent)), findings);
        check_environment(&format!("{path}.brokerContainer"), &agent["brokerContainer"], findings);
    }
    warn_unused("spec", set.spec.drift_reload.iter().map(|_| "driftReload".to_owned()), findings);
    let templates = json!(set.spec.templates);
    let path = "spec.templates.agent";
    check_environment(
        &format!("{path}.brokerContainer"),
        &templates["agent"]["brokerContainer"],
        findings,
    );
    warn_unused(path, unused_of_agent(&templates["agent"]), findings);
    warn_unused("spec.templates.daemon", other_fields(&templates["daemon"], &[]), findings);
}

fn unused_of_agent(agent: &Value) -> impl Iterator<Item = String> {
    let of_broker = other_fields(&agent["brokerContainer"], &["env", "envFrom"]);
    of_broker
        .map(|field| format!("brokerContainer.{field}"))
        .chain(other_fields(agent, &AGENT_FIELDS))
}

fn check_program(path: &str, deploy: &AgentDeploy, findings: &mut Findings) {
    let path = format!("{path}.command");
    let program = Program::of(deploy, ReplicaSettings::default());
    let has_command = deploy.spec.agent.container.command.as_ref().is_some_and(|it| !it.is_empty());
    let Some(executable) = program.argv.first().filter(|_| has_command) else {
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
        findings
            .fault(&format!("{path}[0]"), format!("there is no program {executable:?}; {remedy}"));
    }
}

/// Variables from Secrets and ConfigMaps need a cluster. An optional source is only a warning,
/// since a cluster that lacks it would run the agent too.
fn check_environment(path: &str, container: &Value, findings: &mut Findings) {
    for (list, field) in [("env", ".valueFrom"), ("envFrom", "")] {
        for (index, item) in container[list].as_array().into_iter().flatten().enumerate() {
            let Some(Value::Object(source)) = item.pointer(&field.replace('.', "/")) else {
                continue;
            };
            let path = format!("{path}.{list}[{index}]{field}");
            if source.values().any(|reference| reference["optional"] == true) {
                findings.warn(&path, "has no effect outside a cluster");
            } else {
                let remedy = "write a value, or mark it optional and export it in your shell";
                findings.fault(&path, format!("needs a cluster; {remedy}"));
            }
        }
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
