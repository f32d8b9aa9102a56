//! Durations and addresses, as Go programs write them.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// Checks a value whose schema has one of this module's formats. If it is invalid, returns a
/// description of what is expected.
pub(crate) fn format_error(format: &str, value: &Value) -> Option<&'static str> {
    match format {
        "span" => ConfigDuration::try_from(value.clone()).err(),
        "span-or-nanoseconds" => DurationOrNanoseconds::try_from(value.clone()).err(),
        "bind-address" => BindAddress::try_from(value.clone()).err(),
        _ => None,
    }
}

/// A positive duration, such as `1h30m`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, PartialOrd)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("format" = "span"))]
pub struct ConfigDuration(pub Duration);

impl ConfigDuration {
    /// Go's own limit, about 292 years.
    const MAX: Duration = Duration::from_nanos(i64::MAX as u64);

    pub(super) fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    fn new(duration: Duration) -> Option<Self> {
        (!duration.is_zero() && duration <= Self::MAX).then_some(Self(duration))
    }
}

impl TryFrom<Value> for ConfigDuration {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let parsed = value.as_str().and_then(|text| text.parse::<kube::core::Duration>().ok());
        (parsed.filter(|it| !it.is_negative()).and_then(|it| Self::new(it.into())))
            .ok_or("a duration above zero, such as 30s, 5m or 1h30m")
    }
}

impl fmt::Display for ConfigDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minutes = self.0.as_secs() / 60;
        let seconds = (self.0 - Duration::from_secs(minutes * 60)).as_nanos() as f64 / 1e9;
        match (minutes / 60, minutes % 60) {
            (0, 0) => write!(f, "{:?}", self.0),
            (0, minutes) => write!(f, "{minutes}m{seconds}s"),
            (hours, minutes) => write!(f, "{hours}h{minutes}m{seconds}s"),
        }
    }
}

impl Serialize for ConfigDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A [`ConfigDuration`] that may also be written as a number of nanoseconds.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("format" = "span-or-nanoseconds"))]
pub struct DurationOrNanoseconds(pub ConfigDuration);

impl TryFrom<Value> for DurationOrNanoseconds {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let nanoseconds = value.as_u64().map(Duration::from_nanos).and_then(ConfigDuration::new);
        (nanoseconds.or(value.try_into().ok()).map(Self))
            .ok_or("a duration above zero, such as 2m, or a whole number of nanoseconds")
    }
}

/// `HOST:PORT`, or `:PORT` for every interface. `0` and the empty string mean no address.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("format" = "bind-address"))]
pub struct BindAddress(String);

impl BindAddress {
    pub(super) fn any(port: u16) -> Self {
        Self(format!(":{port}"))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The host, which may be empty, and the port.
    pub fn parts(&self) -> Option<(&str, u16)> {
        let (host, port) = self.0.rsplit_once(':')?;
        if !host.is_empty() {
            url::Host::parse(host).ok()?;
        }
        Some((host.trim_matches(['[', ']']), port.parse().ok()?))
    }
}

impl TryFrom<Value> for BindAddress {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let address = Self(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        (["", "0"].contains(&&*address.0) || address.parts().is_some())
            .then_some(address)
            .ok_or("an address such as :8081 or 127.0.0.1:8081, or 0 for none")
    }
}
