//! The flags of `kynomesh broker` for a journal of its own.

use std::{path::PathBuf, time::Duration};

use ipnet::IpNet;
use kynomesh_broker::{JournalAddress, KeySource};
use kynomesh_journal::{Settings, parse_range, parse_retention, parse_size};

#[derive(clap::Args)]
#[command(next_help_heading = "With a journal of its own")]
pub(super) struct JournalArgs {
    /// Record tasks here, so that they can be read after the agent has restarted
    #[arg(long, env = "KYNOMESH_JOURNAL_DIR", value_name = "DIRECTORY", conflicts_with = "daemon")]
    journal_dir: Option<PathBuf>,
    /// How long a task is kept after its end [default: 86400]
    #[arg(long, env = "KYNOMESH_JOURNAL_RETENTION_SECONDS", value_name = "SECONDS",
          value_parser = parse_retention, requires = "journal_dir")]
    journal_retention_seconds: Option<Duration>,
    /// The most that the records take [default: 1Gi]
    #[arg(long, env = "KYNOMESH_JOURNAL_MAX_SIZE", value_name = "SIZE",
          value_parser = parse_size, requires = "journal_dir")]
    journal_max_size: Option<u64>,
    /// Addresses that webhooks may have beside the public ones; repeat it, or use commas
    #[arg(long, env = "KYNOMESH_WEBHOOK_RANGES", value_name = "RANGE", value_delimiter = ',',
          value_parser = parse_range, requires = "journal_dir")]
    webhook_range: Vec<IpNet>,
}

/// As an AgentSet has them.
#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "camelCase")]
pub(super) enum KeyName {
    IdempotencyKey,
    MessageId,
}

impl From<KeyName> for KeySource {
    fn from(name: KeyName) -> Self {
        match name {
            KeyName::IdempotencyKey => Self::Header,
            KeyName::MessageId => Self::MessageId,
        }
    }
}

impl JournalArgs {
    /// Starts the journal in this process, if there is to be one.
    pub(super) fn start(self) -> anyhow::Result<Option<JournalAddress>> {
        let (Some(directory), usual) = (self.journal_dir, Settings::default()) else {
            return Ok(None);
        };
        let settings = Settings {
            retention: self.journal_retention_seconds.unwrap_or(usual.retention),
            max_bytes: self.journal_max_size.unwrap_or(usual.max_bytes),
            webhook_ranges: self.webhook_range,
        };
        Ok(Some(JournalAddress::Embedded(kynomesh_journal::embed(&directory, settings)?)))
    }
}
