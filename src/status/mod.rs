//! A running set in a terminal, for `status` and for the demo.

pub(crate) mod table;

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use kynomesh_daemon::AGENTS_PATH;
use reqwest::{Client, Url};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

pub(crate) const REDRAW_PERIOD: Duration = Duration::from_secs(1);
/// When the output is no terminal, each table follows the last.
const PRINT_PERIOD: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Daemon {
    client: Client,
    url: Url,
}

impl Daemon {
    pub(crate) fn at(mut url: Url) -> Result<Self> {
        // The pages are public, and no caller knows the daemon by the name in its certificate.
        let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        url.set_path(&format!("{}{AGENTS_PATH}", url.path().trim_end_matches('/')));
        Ok(Self { client: client.timeout(PATIENCE).build()?, url })
    }

    pub(crate) async fn overview<T: DeserializeOwned>(&self) -> Result<T> {
        let answer = async {
            self.client.get(self.url.clone()).send().await?.error_for_status()?.json().await
        };
        answer.await.map_err(reqwest::Error::without_url).with_context(|| {
            let origin = self.url.origin().ascii_serialization();
            format!("no set's daemon answers at {origin} (run `kynomesh up` or `kubectl port-forward svc/SET-daemon 9432`, or give --daemon)")
        })
    }
}

/// Shows each text in the place of the last, where the output allows that.
#[derive(Default)]
pub(crate) struct Screen {
    lines: usize,
}

impl Screen {
    /// Returns when the next is due.
    pub(crate) async fn show(&mut self, text: &str) -> io::Result<()> {
        let Some((_, height)) =
            terminal_size::terminal_size().filter(|_| io::stdout().is_terminal())
        else {
            writeln!(io::stdout(), "{text}\n")?;
            sleep(PRINT_PERIOD).await;
            return Ok(());
        };
        // What does not fit is cut, since wrapping or scrolling would move the top.
        let lines: Vec<_> = text.lines().take(usize::from(height.0).max(2) - 1).collect();
        let back = "\x1b[F".repeat(std::mem::replace(&mut self.lines, lines.len()));
        writeln!(io::stdout(), "{back}\x1b[J\x1b[?7l{}\x1b[?7h", lines.join("\n"))?;
        sleep(REDRAW_PERIOD).await;
        Ok(())
    }
}
