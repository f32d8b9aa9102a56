//! Keeps in a file that a replica is to go, so that a broker which is killed meanwhile goes on with
//! that after its restart.

use std::{
    fs,
    future::pending,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use kynomesh_os::file;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{control_socket::ControlSocket, phases::Drain};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u32,
    /// In seconds since 1970.
    began_at: u64,
}

/// The file lies beside the control socket, whose directory lasts as long as the replica.
pub(crate) struct SavedRetirement {
    path: PathBuf,
    /// How long ago the broker before this one began to retire, if it was killed at that.
    pub(crate) elapsed: Option<Duration>,
}

impl SavedRetirement {
    /// A retirement and its drain are over within `longest`, so an older file is another replica's.
    pub(crate) fn open(control: &ControlSocket, longest: Duration) -> Self {
        let path = control.path.with_added_extension("retiring");
        let saved = fs::read(&path).ok().filter(|_| control.was_left_behind);
        let elapsed = saved.and_then(|file| elapsed_in(&file, unix_seconds(), longest));
        if elapsed.is_none() {
            let _ = fs::remove_file(&path);
        }
        Self { path, elapsed }
    }

    /// Has the file exist from the start of the retirement until the drain is over. SIGTERM removes
    /// it too: that stops only this process, and the next one is meant to serve.
    pub(crate) async fn keep(&self, drain: &Drain) {
        let saving = async {
            drain.retiring.cancelled().await;
            if self.elapsed.is_none() {
                self.write();
            }
            pending().await
        };
        tokio::select! {
            biased;
            () = drain.terminated.cancelled() => {}
            _ = drain.finished.wait() => {}
            () = saving => {}
        }
        let _ = fs::remove_file(&self.path);
    }

    fn write(&self) {
        let record = serde_json::json!(Record { version: VERSION, began_at: unix_seconds() });
        if let Err(cause) = file::replace(&self.path, record.to_string().as_bytes()) {
            warn!(%cause, file = %self.path.display(), "cannot keep the retirement for a restart");
        }
    }
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn elapsed_in(file: &[u8], now: u64, longest: Duration) -> Option<Duration> {
    let record: Record = serde_json::from_slice(file).ok()?;
    let elapsed = Duration::from_secs(now.saturating_sub(record.began_at));
    (record.version == VERSION && elapsed <= longest).then_some(elapsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str =
        include_str!("../../../tests/compatibility/samples/broker-retiring-1.json");
    const BEGAN: u64 = 1_800_000_000;

    fn seconds(file: &str, now: u64) -> Option<u64> {
        elapsed_in(file.as_bytes(), now, Duration::from_secs(1020)).map(|it| it.as_secs())
    }

    #[test]
    fn version_1_opens_and_an_unknown_version_or_a_cut_file_does_not() {
        let files = [SAMPLE, &SAMPLE.replace(":1}", ":2}"), &SAMPLE[..10]];
        assert_eq!(files.map(|it| seconds(it, BEGAN + 7)), [Some(7), None, None]);
    }

    #[test]
    fn it_outlasts_a_clock_that_is_set_back_and_not_the_hold_and_the_grace_period() {
        let times = [BEGAN - 5, BEGAN + 1020, BEGAN + 1021];
        assert_eq!(times.map(|now| seconds(SAMPLE, now)), [Some(0), Some(1020), None]);
    }
}
