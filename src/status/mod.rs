//! A running set in a terminal, for `status` and for the demo.

mod journal;
pub(crate) mod table;
pub(crate) mod text;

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
/// The time between tables when the output is not a terminal, where they cannot be redrawn in
/// place.
const PRINT_PERIOD: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct DaemonClient {
    client: Client,
    url: Url,
}

impl DaemonClient {
    pub(crate) fn new(mut url: Url) -> Result<Self> {
        // The certificate is not verified: these routes are public, and no caller reaches the
        // daemon by the name in its certificate.
        let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        url.set_path(&format!("{}{AGENTS_PATH}", url.path().trim_end_matches('/')));
        Ok(Self { client: client.timeout(REQUEST_TIMEOUT).build()?, url })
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

/// Draws each text over the previous one, if the output is a terminal.
#[derive(Default)]
pub(crate) struct Screen {
    lines: usize,
}

impl Screen {
    /// Erases what it has drawn.
    pub(crate) fn clear(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.lines) {
            0 => Ok(()),
            lines => write!(io::stdout(), "{}\x1b[J", "\x1b[F".repeat(lines)),
        }
    }

    /// Draws `text`, and waits until the next redraw is due.
    pub(crate) async fn show(&mut self, text: &str) -> io::Result<()> {
        let Some((_, height)) =
            terminal_size::terminal_size().filter(|_| io::stdout().is_terminal())
        else {
            writeln!(io::stdout(), "{text}\n")?;
            sleep(PRINT_PERIOD).await;
            return Ok(());
        };
        // Cut what does not fit, since wrapping or scrolling would break the redraw.
        let lines: Vec<_> = text.lines().take(usize::from(height.0).max(2) - 1).collect();
        let back = "\x1b[F".repeat(std::mem::replace(&mut self.lines, lines.len()));
        writeln!(io::stdout(), "{back}\x1b[J\x1b[?7l{}\x1b[?7h", lines.join("\n"))?;
        sleep(REDRAW_PERIOD).await;
        Ok(())
    }
}
