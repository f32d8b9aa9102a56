//! The verified name of whoever makes a call.

use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, PercentEncode, utf8_percent_encode};

/// The header in which an agent is told who calls.
pub const CALLER_HEADER: HeaderName = HeaderName::from_static("x-kynomesh-caller");

/// With these escaped, and all that is not ASCII, a name is one word that reads in only one way.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'#').add(b',').add(b'"').add(b'\\');

/// `key:NAME`, `jwt:ISSUER#SUBJECT` or `agent:NAME`.
#[derive(Debug, PartialEq, Eq)]
pub struct Caller {
    name: Box<str>,
    header: Option<HeaderValue>,
}

impl Caller {
    fn named(name: String) -> Self {
        Self { header: HeaderValue::from_str(&name).ok(), name: name.into() }
    }

    /// The holder of the API key that has this name.
    pub fn of_key(name: &str) -> Self {
        Self::named(format!("key:{}", escape(name)))
    }

    /// The holder of a token.
    pub fn of_token(issuer: &str, subject: &str) -> Self {
        Self::named(format!("jwt:{}#{}", escape(issuer), escape(subject)))
    }

    /// An agent of the same set.
    pub fn of_agent(name: &str) -> Self {
        Self::named(format!("agent:{}", escape(name)))
    }

    /// Reads what [`Self::to_header`] has written. Only a broker's own header may be believed.
    pub fn from_header(value: &HeaderValue) -> Option<Self> {
        Some(Self::named(value.to_str().ok()?.into()))
    }

    /// The value of [`CALLER_HEADER`].
    pub fn to_header(&self) -> Option<HeaderValue> {
        self.header.clone()
    }

    /// The whole name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name without a token's subject. There are only as many of these as the operator has set up.
    pub fn group(&self) -> &str {
        self.name.split_once('#').map_or(&self.name, |(group, _)| group)
    }

    /// Whether the caller has proved its name with a token.
    pub fn has_token(&self) -> bool {
        self.name.starts_with("jwt:")
    }

    /// Whether the caller holds the API key that has this name.
    pub fn has_key(&self, name: &str) -> bool {
        self.name
            .strip_prefix("key:")
            .is_some_and(|own| own.chars().eq(escape(name).flat_map(str::chars)))
    }

    /// The agent's short name, if the caller is an agent.
    pub fn agent(&self) -> Option<&str> {
        self.name.strip_prefix("agent:")
    }
}

fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_pass_for_another() {
        let callers = [
            (Caller::of_agent("a"), "agent:a"),
            (Caller::of_key("agent:a"), "key:agent:a"),
            (Caller::of_key("zoë\r\n, b"), "key:zo%C3%AB%0D%0A%2C%20b"),
            (Caller::of_token("https://i#x", "y"), "jwt:https://i%23x#y"),
            (Caller::of_token("https://i", "x#y"), "jwt:https://i#x%23y"),
        ];
        for (caller, name) in &callers {
            assert_eq!(caller.name(), *name);
            assert_eq!(Caller::from_header(&caller.to_header().unwrap()).as_ref(), Some(caller));
            assert_eq!(caller.agent().is_some(), *name == "agent:a");
        }
        assert_eq!(callers[4].0.group(), "jwt:https://i");
    }
}
