//! Keeps a broker's own cap in a file, so that it still holds after a restart with no daemon.
//!
//! A share of a common cap is not kept, since the daemon may have given it to another by then.

use std::{fs, io, num::NonZeroU32, path::PathBuf};

use kynomesh_os::file;
use kynomesh_proto::daemon::plan;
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
        Some(Self { calls: parse(&fs::read(&path).unwrap_or_default()), path })
    }

    pub(crate) fn calls(&self) -> Option<NonZeroU32> {
        self.calls
    }

    pub(crate) fn update(&mut self, planned: plan::Cap) {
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

/// A file that cannot be read gives no cap. The daemon's first plan then sets it.
fn parse(file: &[u8]) -> Option<NonZeroU32> {
    let saved: Value = serde_json::from_slice(file).ok()?;
    serde_json::from_value(saved["maxInFlight"].clone())
        .ok()
        .filter(|_| saved["version"] == VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_an_unknown_version_or_a_cut_file_gives_no_cap() {
        let sample = include_str!("../../../tests/compatibility/samples/broker-cap-1.json");
        let files = [sample, &sample.replace(":1}", ":2}"), &sample[..10]];
        assert_eq!(files.map(|it| parse(it.as_bytes())), [NonZeroU32::new(100), None, None]);
    }
}
