//! From an agent's container to a command line and an environment, by the rules of a pod.

use std::{path::Path, process::Command};

use kynomesh_api::AgentDeploy;
use kynomesh_proto::sdk;

/// Commands that mean the running kynomesh binary, whether or not it is installed.
pub(super) const SELF_COMMANDS: [&str; 2] = ["kynomesh", "/bin/kynomesh"];

/// The settings that differ from one replica to the next.
#[derive(Default)]
pub(super) struct ReplicaSettings {
    pub(super) port: u16,
    pub(super) grpc_port: u16,
    pub(super) topology_file: String,
}

pub(super) struct Program {
    /// The executable and its arguments.
    pub(super) argv: Vec<String>,
    /// A later variable replaces an earlier one.
    variables: Vec<(String, String)>,
}

impl Program {
    pub(super) fn of(deploy: &AgentDeploy, settings: ReplicaSettings) -> Self {
        let mut variables = deploy.variables();
        variables.extend(deploy.spec.topology.iter().flat_map(|topology| topology.variables()));
        let own = [
            (sdk::PORT_VARIABLE, settings.port.to_string()),
            (sdk::GRPC_PORT_VARIABLE, settings.grpc_port.to_string()),
            (sdk::TOPOLOGY_VARIABLE, settings.topology_file),
        ];
        variables.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let ours = variables.len();

        let container = &deploy.spec.agent.container;
        for variable in container.settings.env.iter().flatten() {
            // The variables that kynomesh sets take precedence, as in a pod.
            if variable.value_from.is_none() && lookup(&variable.name, &variables[..ours]).is_none()
            {
                let value = expand(variable.value.as_deref().unwrap_or_default(), &variables);
                variables.push((variable.name.clone(), value));
            }
        }
        let argv = container.command.iter().chain(&container.args).flatten();
        Self { argv: argv.map(|argument| expand(argument, &variables)).collect(), variables }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        lookup(name, &self.variables)
    }

    /// The command inherits this process's environment. `defaults` override that, and the
    /// container's variables override both.
    pub(super) fn command(&self, kynomesh: &Path, defaults: [(&str, String); 2]) -> Command {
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

fn lookup<'a>(name: &str, variables: &'a [(String, String)]) -> Option<&'a str> {
    variables.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.as_str())
}

/// `$(NAME)` becomes its value, or stays when there is none. `$$` becomes `$`.
fn expand(mut text: &str, variables: &[(String, String)]) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        expanded += before;
        text = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((name, rest)) => {
                expanded += lookup(name, variables).unwrap_or(&format!("$({name})"));
                rest
            }
            None => {
                expanded.push('$');
                rest.strip_prefix('$').unwrap_or(rest)
            }
        };
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_expand_as_in_a_pod() {
        let variables = [("A".to_owned(), "$(A) é".to_owned())];
        for (text, expected) in [
            ("$(A)$(A)", "$(A) é$(A) é"),
            ("$(B) $A ${A} $", "$(B) $A ${A} $"),
            ("$$(A) $$$(A)", "$(A) $$(A) é"),
            ("$(A", "$(A"),
            ("$()", "$()"),
        ] {
            assert_eq!(expand(text, &variables), expected);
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
        );
        assert_eq!(program.argv, ["run", ":7/$(LATER)", "x"]);
        assert_eq!(program.variable("PORT"), Some("7"));
        assert_eq!(program.variable("NAMESPACE"), Some("default"));
    }
}
