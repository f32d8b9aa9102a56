//! Keeps a broker's own cap in a file, so that it still holds after a restart with no daemon.
//!
//! A share of a common cap is not kept, since the daemon may have given it to another by then.

use std::{fs, io, num::NonZeroU32, path::PathBuf};

use kynomesh_proto::{daemon::plan, file};
use serde_json::{Value, json};
use tracing::warn;

use crate::config::Config;

const VERSION: u32 = 1;

/// The file lies beside the control socket, whose directory lasts as long as the replica.
pub(crate) struct SavedCap {
    path: PathBuf,
    calls: Option<NonZeroU32>,
}

impl SavedCap {
    /// Only a broker in a set that was given a control socket has one.
    pub(crate) fn open(config: &Config) -> Option<Self> {
        let socket = config.control_socket.as_ref().filter(|_| config.membership.is_some())?;
        let path = socket.with_added_extension("cap");
        let saved: Value =
            serde_json::from_slice(&fs::read(&path).unwrap_or_default()).unwrap_or_default();
        let calls = serde_json::from_value(saved["maxInFlight"].clone()).ok();
        Some(Self { path, calls: calls.filter(|_| saved["version"] == VERSION) })
    }

    pub(crate) fn calls(&self) -> Option<NonZeroU32> {
        self.calls
    }

    pub(super) fn update(&mut self, planned: plan::Cap) {
        let calls = if let plan::Cap::Own(calls) = planned { NonZeroU32::new(calls) } else { None };
        if std::mem::replace(&mut self.calls, calls) != calls
            && let Err(cause) = self.write()
        {
            warn!(%cause, file = %self.path.display(), "cannot keep the cap for a restart");
        }
    }

    fn write(&self) -> io::Result<()> {
        let saved = json!({"version": VERSION, "maxInFlight": self.calls});
        file::replace(&self.path, saved.to_string().as_bytes())
    }
}
