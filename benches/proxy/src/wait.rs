//! Waits for a condition.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> bool) -> Result<()> {
    let wait = async {
        while !holds().await {
            sleep(POLL_PERIOD).await;
        }
    };
    timeout(TIMEOUT, wait).await.with_context(|| format!("gave up waiting until {what}"))
}
