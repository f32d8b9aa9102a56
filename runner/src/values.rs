//! The values behind `valueFrom` and `envFrom`: Secrets, ConfigMaps and env files.
//!
//! No message here may hold a value, and so no type here is `Debug`.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar};
use kynomesh_api::{AgentDeploy, ContainerTemplate, Findings, read_manifest_with};
use serde_json::Value;

use crate::env_file;

const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";

type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct ValueSources {
    /// By kind and name.
    objects: BTreeMap<(&'static str, String), Variables>,
    /// Absent if no env file was given. These take precedence over the objects.
    env_files: Option<Variables>,
    /// The documents that are not YAML, and what their words would be if they were base64.
    unparsed: String,
}

impl ValueSources {
    /// A variable in a later file replaces one in an earlier file.
    pub(crate) fn add_env_file(&mut self, path: &Path) -> Result<()> {
        self.env_files.get_or_insert_default().extend(env_file::read(path)?);
        Ok(())
    }

    /// Adds an object if it is a Secret or a ConfigMap that the set could see from `namespace`.
    /// After an error it has the entries that are good.
    pub(crate) fn add_object(&mut self, object: &Value, namespace: Option<&str>) -> Result<()> {
        let kind = [SECRET, CONFIG_MAP].into_iter().find(|kind| object["kind"] == *kind);
        let (Some(kind), Some(name)) = (kind, object["metadata"]["name"].as_str()) else {
            return Ok(());
        };
        if object["metadata"]["namespace"].as_str().zip(namespace).is_some_and(|(a, b)| a != b) {
            return Ok(());
        }
        let (mut variables, mut outcome) = (Variables::new(), Ok(()));
        for field in ["data", "stringData"] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let place = || format!("{kind} {}: {field}[{key:?}]", name.escape_debug());
                let text = text_of(value, kind == SECRET && field == "data").with_context(place);
                let added = text.map(|text| variables.extend(text.map(|it| (key.clone(), it))));
                outcome = outcome.and(added);
            }
        }
        self.objects.insert((kind, name.to_owned()), variables);
        outcome
    }

    /// Adds what it can of a file that may have any fault. Each document is parsed alone, since
    /// a parser stops at the first syntax error.
    pub(crate) fn salvage(&mut self, text: &str, namespace: Option<&str>) {
        for document in text.split("\n---") {
            let read =
                read_manifest_with(document.as_bytes(), |it| _ = self.add_object(&it, namespace));
            if read.iter().any(|it| it.title.is_empty()) {
                let words = document.split(|it: char| !it.is_alphanumeric() && !"+/=".contains(it));
                let decoded = words
                    .filter_map(|word| String::from_utf8(BASE64_STANDARD.decode(word).ok()?).ok());
                self.unparsed.extend(decoded.chain([document.to_owned()]));
            }
        }
    }

    /// Whether the Secret still gives this API key to this caller. If the Secret may be in a
    /// document that is not YAML, the key only has to be written there, so a typo locks nobody out.
    pub(crate) fn has_api_key(&self, secret: &str, caller: &str, key: &str) -> bool {
        let Some(by_caller) = self.secret(secret) else { return self.unparsed.contains(key) };
        by_caller
            .get(caller)
            .is_some_and(|keys| keys.split(['\n', '\r']).any(|it| it.trim() == key))
    }

    /// The entries of a Secret. An env file does not stand in here, or each variable would be a key.
    pub(crate) fn secret(&self, name: &str) -> Option<&Variables> {
        self.objects.get(&(SECRET, name.to_owned()))
    }

    /// An entry of a Secret, found as for a variable of this name. If it is missing, that is a fault.
    pub(crate) fn required(
        &self,
        path: &str,
        (secret, key): (&str, &str),
        variable: &str,
        findings: &mut Findings,
    ) -> Option<String> {
        let value = self.entry(variable, SECRET, secret, key);
        value.inspect_err(|what| findings.fault(path, needs(what))).ok().cloned()
    }

    /// The agent with a plain `value` in place of each `valueFrom` and `envFrom`.
    pub(crate) fn resolve(&self, mut deploy: AgentDeploy) -> AgentDeploy {
        let agent = &mut deploy.spec.agent;
        for container in agent.broker_container.iter_mut().chain([&mut agent.container.settings]) {
            container.env = Some(self.variables("", container, &mut Findings::default()));
            container.env_from = None;
        }
        deploy
    }

    /// The container's variables, in the order of a pod. What has no source is left out, with a
    /// fault, or with a warning if it is optional.
    pub(crate) fn variables(
        &self,
        path: &str,
        container: &ContainerTemplate,
        findings: &mut Findings,
    ) -> Vec<EnvVar> {
        for (index, source) in container.env_from.iter().flatten().enumerate() {
            let is_absent =
                |name: &&String| !self.objects.contains_key(&(CONFIG_MAP, (*name).clone()));
            let absent = source.config_map_ref.as_ref().map(|it| &it.name).filter(is_absent);
            if let Some(name) = absent.filter(|_| self.env_files.is_some()) {
                let message =
                    format!("no file has the ConfigMap {name:?}, so it gets all of the env file");
                findings.warn(&format!("{path}.envFrom[{index}]"), message);
            }
        }
        let mut missing = |path: String, (what, is_optional): (String, bool)| match is_optional {
            true => findings.warn(&path, format!("has no effect, since nothing gives {what}")),
            false => findings.fault(&path, needs(&what)),
        };
        let mut variables = Vec::new();
        for (index, source) in container.env_from.iter().flatten().enumerate() {
            let prefix = source.prefix.as_deref().unwrap_or_default();
            match self.all_values(source) {
                Ok(all) => variables.extend(
                    all.iter().map(|(key, value)| literal(format!("{prefix}{key}"), value)),
                ),
                Err(lack) => missing(format!("{path}.envFrom[{index}]"), lack),
            }
        }
        for (index, variable) in container.env.iter().flatten().enumerate() {
            match variable.value_from.as_ref().map(|_| self.one_value(variable)) {
                None => variables.push(variable.clone()),
                Some(Ok(value)) => variables.push(literal(variable.name.clone(), value)),
                Some(Err(lack)) => missing(format!("{path}.env[{index}].valueFrom"), lack),
            }
        }
        variables
    }

    /// The error names what is missing, and says whether that is optional.
    fn one_value(
        &self,
        EnvVar { name, value_from, .. }: &EnvVar,
    ) -> Result<&String, (String, bool)> {
        let source = value_from.clone().unwrap_or_default();
        let (kind, object, key, optional) = match (source.secret_key_ref, source.config_map_key_ref)
        {
            (Some(it), _) => (SECRET, it.name, it.key, it.optional),
            (_, Some(it)) => (CONFIG_MAP, it.name, it.key, it.optional),
            _ => return self.in_env_files(name).ok_or((format!("a value for {name:?}"), false)),
        };
        self.entry(name, kind, &object, &key).map_err(|what| (what, optional == Some(true)))
    }

    /// The error names what is missing.
    fn entry(
        &self,
        variable: &str,
        kind: &'static str,
        object: &str,
        key: &str,
    ) -> Result<&String, String> {
        let in_object = self.objects.get(&(kind, object.to_owned())).and_then(|all| all.get(key));
        let value = self.in_env_files(variable).or(self.in_env_files(key)).or(in_object);
        value.ok_or_else(|| format!("the key {key:?} of the {kind} {object:?}"))
    }

    fn in_env_files(&self, name: &str) -> Option<&String> {
        self.env_files.as_ref()?.get(name)
    }

    /// The env files stand in for an object that is not given, and override the keys of one that is.
    fn all_values(&self, source: &EnvFromSource) -> Result<Variables, (String, bool)> {
        let (kind, name, optional) = match (&source.secret_ref, &source.config_map_ref) {
            (Some(it), _) => (SECRET, &it.name, it.optional),
            (_, Some(it)) => (CONFIG_MAP, &it.name, it.optional),
            _ => return Ok(Variables::new()),
        };
        let Some(object) = self.objects.get(&(kind, name.clone())) else {
            return self
                .env_files
                .clone()
                .ok_or((format!("the {kind} {name:?}"), optional == Some(true)));
        };
        let overridden = |(key, value): (&String, &String)| {
            (
                key.clone(),
                self.env_files.as_ref().and_then(|it| it.get(key)).unwrap_or(value).clone(),
            )
        };
        Ok(object.iter().map(overridden).collect())
    }
}

fn needs(what: &str) -> String {
    format!("needs {what}; give it in a YAML file, or with --env-file FILE")
}

/// Returns nothing for binary data, which no variable can hold.
fn text_of(value: &Value, is_base64: bool) -> Result<Option<String>> {
    let text = match value {
        Value::String(text) => text.as_str(),
        Value::Null => "",
        _ => bail!("must be text; put it in quotes"),
    };
    if !is_base64 {
        return Ok(Some(text.to_owned()));
    }
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
    let bytes = bytes.context("is not base64; encode it, or move it to stringData")?;
    Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
}

/// A variable in whose value `$(NAME)` is not expanded.
fn literal(name: String, value: &str) -> EnvVar {
    EnvVar { name, value: Some(value.replace('$', "$$")), value_from: None }
}
