//! `kynomesh status`

use std::io::{Write, stdout};

use anyhow::Result;
use kynomesh_proto::ports;
use reqwest::Url;
use serde_json::Value;
use tokio::time::sleep;

use super::loopback;
use crate::status::{DaemonClient, REDRAW_PERIOD, Screen, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The set's daemon
    #[arg(long, value_name = "URL", value_parser = url, default_value = loopback(ports::DAEMON).to_string())]
    daemon: Url,
    /// Keep it up to date until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// Print JSON; with --watch, a line each second
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (daemon, mut screen) = (DaemonClient::new(args.daemon)?, Screen::default());
    let read = async || match (args.json, args.watch) {
        (true, true) => daemon.overview::<Value>().await.map(|it| it.to_string()),
        (true, false) => daemon.overview::<Value>().await.map(|it| format!("{it:#}")),
        (false, _) => daemon.overview().await.map(|it| table::overview(&it)),
    };
    let mut text = read().await;
    if !args.watch || text.is_err() {
        return Ok(writeln!(stdout(), "{}", text?)?);
    }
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
        text = read().await;
    }
}

fn url(text: &str) -> Result<Url, &'static str> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("write it like http://127.0.0.1:9432")
}
