//! The demo: a set of sample agents, load that rises and falls, and a table that shows the scaling.

mod load;

use std::{
    io::{self, Write},
    net::SocketAddr,
};

use anyhow::{Result, bail};
use kynomesh_api::{AgentSet, Object, read_manifest};
use kynomesh_daemon::Overview;
use kynomesh_proto::sdk;
use reqwest::Client;
use tokio::time::sleep;

use self::load::{LoadGenerator, LoadStats};
use crate::status::{DaemonClient, REDRAW_PERIOD, Screen, table};

pub(crate) fn set() -> Result<AgentSet> {
    match read_manifest(&include_bytes!("set.yaml")[..]).pop().and_then(|it| it.object) {
        Some(Object::Set(set)) => Ok(*set),
        _ => bail!("the built-in set is not valid"),
    }
}

/// Sends the load and draws the table, for ever.
pub(crate) fn show(
    entry: SocketAddr,
    daemon: SocketAddr,
    dashboard: String,
) -> Result<impl Future<Output = ()> + use<>> {
    // A connection for each call, so that a new replica gets its share.
    let client =
        Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build()?;
    let load = LoadGenerator::new(client, format!("http://{entry}{}", sdk::JSONRPC_PATH));
    let source = DaemonClient::new(format!("http://{daemon}").parse()?)?;
    Ok(async move {
        let _ = writeln!(io::stdout(), "{}", hints(entry, daemon, &dashboard));
        tokio::join!(load.run(), draw(source, &load));
    })
}

fn hints(entry: SocketAddr, daemon: SocketAddr, dashboard: &str) -> String {
    let message = r#"{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"text":"hello"}]}}"#;
    let (version, json) = ("-H 'A2A-Version: 1.0'", "-H 'Content-Type: application/json'");
    format!(
        "A coordinator calls a searcher and a writer. Load rises and falls every {} s. Ctrl-C stops it.\n\
         The dashboard is at {dashboard}\n\
         Try these in another terminal:\n\n  \
         kynomesh call http://{entry} hello\n  \
         curl http://{entry}{}\n  \
         curl http://{entry}{}/message:send {version} {json} -d '{message}'\n  \
         grpcurl -plaintext {version} -d '{message}' {entry} lf.a2a.v1.A2AService/SendMessage\n  \
         kynomesh status --daemon http://{daemon}\n",
        load::PERIOD.as_secs(),
        sdk::CARD_PATH,
        sdk::REST_PATH,
    )
}

async fn draw(daemon: DaemonClient, load: &LoadGenerator) {
    let mut screen = Screen::default();
    loop {
        let Ok(Overview { agentdeploys, .. }) = daemon.overview().await else {
            sleep(REDRAW_PERIOD).await;
            continue;
        };
        let LoadStats { rate, answered, failed, .. } = load.stats();
        let calls = format!("{rate:.0} calls a second; {answered} answered, {failed} failed");
        if screen.show(&format!("{calls}\n{}", table::agents(&agentdeploys))).await.is_err() {
            return;
        }
    }
}
