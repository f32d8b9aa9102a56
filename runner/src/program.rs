//! From an agent's container to a command line and an environment, by the rules of a pod.

use std::{collections::BTreeMap, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::EnvVar;
use kynomesh_api::{AgentDeploy, ContainerTemplate};
use kynomesh_proto::sdk;

/// Commands that mean the running kynomesh binary, whether or not it is installed.
pub(crate) const SELF_COMMANDS: [&str; 2] = ["kynomesh", "/bin/kynomesh"];

/// The settings that differ from one replica to the next.
#[derive(Default)]
pub(crate) struct ReplicaSettings {
    pub(crate) port: u16,
    pub(crate) grpc_port: u16,
    pub(crate) topology_file: String,
}

/// Linux's limits on one argument or variable, and its usual one on all of them.
const MAX_VALUE_BYTES: usize = 128 << 10;
const MAX_TOTAL_BYTES: usize = 2 << 20;

type Variables = BTreeMap<String, String>;

pub(crate) struct Program {
    /// The executable and its arguments.
    pub(crate) argv: Vec<String>,
    variables: Variables,
}

impl Program {
    pub(crate) fn of(deploy: &AgentDeploy, settings: ReplicaSettings) -> Result<Self> {
        let mut ours = Variables::from_iter(deploy.variables());
        ours.extend(deploy.spec.topology.iter().flat_map(|topology| topology.variables()));
        let own = [
            (sdk::PORT_VARIABLE, settings.port.to_string()),
            (sdk::GRPC_PORT_VARIABLE, settings.grpc_port.to_string()),
            (sdk::TOPOLOGY_VARIABLE, settings.topology_file),
        ];
        ours.extend(own.map(|(name, value)| (name.to_owned(), value)));

        let (container, mut expander) = (&deploy.spec.agent.container, Expander::default());
        let variables = expander.environment(ours, &container.settings)?;
        let argv = container.command.iter().chain(&container.args).flatten();
        let argv =
            argv.map(|argument| expander.expand(argument, &variables).context("an argument"));
        Ok(Self { argv: argv.collect::<Result<_>>()?, variables })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&String> {
        self.variables.get(name)
    }

    /// The command inherits this process's environment. `defaults` override that, and the
    /// container's variables override both.
    pub(crate) fn command(&self, kynomesh: &Path, defaults: [(&str, String); 2]) -> Command {
        let mut command = match self.argv.first() {
            Some(program) if !SELF_COMMANDS.contains(&program.as_str()) => Command::new(program),
            _ => Command::new(kynomesh),
        };
        // Python buffers its output when it goes to a pipe.
        command.env("PYTHONUNBUFFERED", "1").envs(defaults).envs(self.variables.clone());
        command.args(self.argv.iter().skip(1));
        command
    }
}

pub(crate) fn broker_variables(deploy: &AgentDeploy) -> Result<Variables> {
    let container = deploy.spec.agent.broker_container.clone().unwrap_or_default();
    Expander::default().environment(Variables::from_iter(deploy.variables()), &container)
}

/// Expands references within the limits, since each variable could double the last.
#[derive(Default)]
struct Expander {
    total_bytes: usize,
}

impl Expander {
    /// `ours` take precedence, as in a pod. Each other variable sees the earlier ones.
    fn environment(&mut self, ours: Variables, container: &ContainerTemplate) -> Result<Variables> {
        let mut variables = ours.clone();
        for EnvVar { name, value, .. } in container.env.iter().flatten() {
            if !ours.contains_key(name) {
                let value = self.expand(value.as_deref().unwrap_or_default(), &variables);
                variables
                    .insert(name.clone(), value.with_context(|| format!("the variable {name}"))?);
            }
        }
        Ok(variables)
    }

    /// `$(NAME)` becomes its value, or stays when there is none. `$$` becomes `$`.
    fn expand(&mut self, mut text: &str, variables: &Variables) -> Result<String> {
        let mut expanded = String::new();
        while expanded.len() <= MAX_VALUE_BYTES
            && let Some((before, rest)) = text.split_once('$')
        {
            expanded += before;
            text = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
                Some((name, rest)) => {
                    expanded += variables.get(name).unwrap_or(&format!("$({name})"));
                    rest
                }
                None => {
                    expanded.push('$');
                    rest.strip_prefix('$').unwrap_or(rest)
                }
            };
        }
        expanded += text;
        self.total_bytes += expanded.len();
        ensure!(expanded.len() <= MAX_VALUE_BYTES, "it grows past the limit of 128 KiB");
        ensure!(self.total_bytes <= MAX_TOTAL_BYTES, "it takes all values past the limit of 2 MiB");
        Ok(expanded)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_expand_as_in_a_pod() {
        let variables = Variables::from([("A".to_owned(), "$(A) é".to_owned())]);
        for (text, expected) in [
            ("$(A)$(A)", "$(A) é$(A) é"),
            ("$(B) $A ${A} $", "$(B) $A ${A} $"),
            ("$$(A) $$$(A)", "$(A) $$(A) é"),
            ("$(A", "$(A"),
            ("$()", "$()"),
        ] {
            assert_eq!(Expander::default().expand(text, &variables).unwrap(), expected);
        }
    }

    #[test]
    fn a_variable_sees_the_earlier_ones_and_the_replicas_own_port() {
        let env =
            [("PORT", "80"), ("URL", ":$(PORT)/$(LATER)"), ("LATER", "x"), ("NAMESPACE", "n")];
        let env = env.map(|(name, value)| json!({"name": name, "value": value}));
        let container = json!({"command": ["run"], "args": ["$(URL)", "$(LATER)"], "env": env});
        let spec = serde_json::from_value(json!({"name": "a", "container": container})).unwrap();
        let program = Program::of(
            &AgentDeploy::new("a", spec),
            ReplicaSettings { port: 7, ..ReplicaSettings::default() },
        )
        .unwrap();
        assert_eq!(program.argv, ["run", ":7/$(LATER)", "x"]);
        assert_eq!(program.variable("PORT").unwrap(), "7");
        assert_eq!(program.variable("NAMESPACE").unwrap(), "default");
    }
}
