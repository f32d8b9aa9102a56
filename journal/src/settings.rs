//! What a user sets, and the limits that follow from it.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;

/// The largest gRPC message, in either direction.
pub const MAX_MESSAGE_BYTES: usize = 48 << 20;
const MIN_SIZE: u64 = 1 << 20;
/// What writing or removing a task may add to SQLite's log beside its contents: some index pages.
pub(crate) const LOG_BYTES_PER_TASK: i64 = 16 << 10;
/// What an owner takes in the store, with its indexes.
pub(crate) const OWNER_BYTES: i64 = 128;

/// The settings that every journal has.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a task is kept after its end.
    pub retention: Duration,
    /// The bound on the store's size.
    pub max_bytes: u64,
    /// The addresses that webhooks may have beside the public ones.
    pub webhook_ranges: Vec<IpNet>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { retention: Duration::from_secs(86_400), max_bytes: 1 << 30, webhook_ranges: vec![] }
    }
}

/// Reads a size such as `1Gi`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = kynomesh_api::parse_size(text).ok().filter(|bytes| *bytes >= MIN_SIZE);
    bytes.ok_or_else(|| "give a size of at least 1Mi, such as 500Mi or 1Gi".into())
}

/// Reads a number of seconds.
pub fn parse_retention(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0);
    seconds.map(Duration::from_secs).ok_or_else(|| "give a whole number of seconds above 0".into())
}

/// Reads an address range such as `10.0.0.0/8`, or one address.
pub fn parse_range(text: &str) -> Result<IpNet, String> {
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map_err(|_| "give an address range, such as 10.0.0.0/8 or fd00::/8".into())
}

/// How the size bound is shared out. Sizes are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) retention_micros: i64,
    /// The bound on all files together.
    pub(crate) total: i64,
    /// The part that is set aside for SQLite's write-ahead log.
    pub(crate) log: i64,
    /// What records may take. The rest of the file is for a transaction that is underestimated.
    pub(crate) records: i64,
    /// The most that one task takes, and that one transaction writes.
    pub(crate) task: i64,
    /// How many tasks one transaction ends or removes.
    pub(crate) rows: i64,
    /// How many owners are kept.
    pub(crate) owners: i64,
}

impl From<&Settings> for Limits {
    fn from(settings: &Settings) -> Self {
        let total = i64::try_from(settings.max_bytes.max(MIN_SIZE)).unwrap_or(i64::MAX);
        let log = (total / 4).min(128 << 20);
        Self {
            retention_micros: settings.retention.as_micros().try_into().unwrap_or(i64::MAX),
            total,
            log,
            records: total - log - log / 2,
            task: log / 4,
            rows: (log / 4 / LOG_BYTES_PER_TASK).min(1000),
            owners: total / 8 / OWNER_BYTES,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_or_say_what_to_give() {
        assert_eq!(parse_size("1Gi"), Ok(1 << 30));
        assert_eq!(parse_retention("60"), Ok(Duration::from_secs(60)));
        assert_eq!(parse_range("10.1.2.3"), parse_range("10.1.2.3/32"));
        assert!(["1GB", "100", "-1Gi", ""].iter().all(|text| parse_size(text).is_err()));
        assert!(["0", "1h", "-1"].iter().all(|text| parse_retention(text).is_err()));
        assert!(parse_range("10.0.0.0/33").unwrap_err().contains("such as"));
    }
}
