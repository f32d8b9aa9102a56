//! A set of sample agents, load that rises and falls, and a table that shows the replicas follow.

mod load;
mod table;

use std::{
    io::{self, IsTerminal, Write},
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Result, bail};
use kynomesh_api::{AgentSet, Object, read_manifest};
use kynomesh_daemon::{AGENTS_PATH, Overview};
use kynomesh_proto::sdk;
use reqwest::Client;
use tokio::time::sleep;

use self::load::Load;

const REDRAW_PERIOD: Duration = Duration::from_secs(1);
/// When the output is no terminal, each table follows the last.
const PRINT_PERIOD: Duration = Duration::from_secs(5);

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
) -> Result<impl Future<Output = ()> + use<>> {
    // A connection for each call, so that a new replica gets its share.
    let client =
        Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build()?;
    let load = Load::new(client.clone(), format!("http://{entry}{}", sdk::JSONRPC_PATH));
    Ok(async move {
        let _ = writeln!(io::stdout(), "{}", hints(entry, daemon));
        tokio::join!(load.run(), draw(&client, daemon, &load));
    })
}

fn hints(entry: SocketAddr, daemon: SocketAddr) -> String {
    let message = r#"{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"text":"hello"}]}}"#;
    let (version, json) = ("-H 'A2A-Version: 1.0'", "-H 'Content-Type: application/json'");
    format!(
        "A coordinator calls a searcher and a writer. Load rises and falls every {} s. Ctrl-C stops it.\n\
         Try these in another terminal:\n\n  \
         curl http://{entry}{}\n  \
         curl http://{entry}{}/message:send {version} {json} -d '{message}'\n  \
         grpcurl -plaintext {version} -d '{message}' {entry} lf.a2a.v1.A2AService/SendMessage\n  \
         curl http://{daemon}/metrics\n",
        load::PERIOD.as_secs(),
        sdk::CARD_PATH,
        sdk::REST_PATH,
    )
}

async fn draw(client: &Client, daemon: SocketAddr, load: &Load) {
    let is_terminal = io::stdout().is_terminal();
    let mut drawn = 0;
    loop {
        sleep(REDRAW_PERIOD).await;
        let answer = async {
            client.get(format!("http://{daemon}{AGENTS_PATH}")).send().await?.json().await
        };
        let Ok(Overview { agentdeploys }) = answer.await else {
            continue;
        };
        let table = table::render(&agentdeploys, &load.tally());
        if is_terminal {
            // Back to the top of the last table. Long lines are cut, since wrapping would move it.
            let back = "\x1b[F".repeat(std::mem::replace(&mut drawn, table.lines().count()));
            let _ = writeln!(io::stdout(), "{back}\x1b[J\x1b[?7l{table}\x1b[?7h");
        } else {
            let _ = writeln!(io::stdout(), "{table}\n");
            sleep(PRINT_PERIOD - REDRAW_PERIOD).await;
        }
    }
}
