//! `kynomesh status`

use std::io::{Write, stdout};

use anyhow::{Context, Result, ensure};
use kynomesh_daemon::Overview;
use kynomesh_proto::ports;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use super::address::{http_url, loopback};
use crate::status::{DaemonClient, REDRAW_PERIOD, Screen, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The set's daemon
    #[arg(long, value_name = "URL", value_parser = http_url, default_value = loopback(ports::DAEMON).to_string())]
    daemon: Url,
    /// Keep it up to date until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// Print JSON; with --watch, a line each second
    #[arg(long)]
    json: bool,
    /// Exit with 1 if any agent or the journal is in trouble
    #[arg(long, conflicts_with = "watch")]
    check: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (daemon, mut screen) = (DaemonClient::new(args.daemon)?, Screen::default());
    let read = async || {
        let json: Value = daemon.overview().await?;
        let overview = Overview::deserialize(&json).context("the daemon's answer cannot be read");
        let text = match (args.json, args.watch) {
            (true, true) => json.to_string(),
            (true, false) => format!("{json:#}"),
            (false, _) => table::overview(&overview?),
        };
        anyhow::Ok((text, json))
    };
    let (first, json) = read().await?;
    if !args.watch {
        let printed = writeln!(stdout(), "{first}");
        if args.check {
            check(&Overview::deserialize(&json)?)?;
        }
        return Ok(printed?);
    }
    let mut text = anyhow::Ok(first);
    // Keep watching through errors, since the daemon may only be restarting.
    loop {
        match text {
            Ok(line) if args.json => writeln!(stdout(), "{line}")?,
            Err(error) if args.json => eprintln!("{error:#}"),
            text => screen.show(&text.unwrap_or_else(|error| format!("{error:#}"))).await?,
        }
        if args.json {
            sleep(REDRAW_PERIOD).await;
        }
        text = read().await.map(|(text, _)| text);
    }
}

fn check(overview: &Overview) -> Result<()> {
    let agents = &overview.agentdeploys;
    let is_judged = !agents.is_empty() && agents.iter().all(|agent| agent.verdict.is_some());
    ensure!(is_judged, "the daemon has yet to find the set's agents");
    let of_agents = agents.iter().filter_map(table::trouble);
    let troubles: Vec<_> = of_agents.chain(table::journal_trouble(overview)).collect();
    ensure!(troubles.is_empty(), "{}", troubles.join("; "));
    Ok(())
}
