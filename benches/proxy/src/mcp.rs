//! What `kynomesh mcp` costs for a call of a tool, on standard input and output.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, PipeReader, PipeWriter, Write, pipe},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    agent::CARD_JSONRPC,
    process::{PROXY_CORE, Process, pinned},
    proxy::{Proxy, ProxyKind},
    rounds::cpu_medians,
    testbed::Testbed,
};

/// The bytes of text in a message, and how many calls make a round.
const SIZES: [(usize, usize); 3] = [(500, 500), (500_000, 50), (5_000_000, 5)];

struct Bridge {
    process: Process,
    broker: Proxy,
    pipes: RefCell<(PipeWriter, BufReader<PipeReader>)>,
}

pub(crate) async fn report(testbed: &Testbed, rounds: u8) -> Result<()> {
    println!("\nOne tool call at a time: µs of CPU, as the median of {rounds} rounds\n");
    println!("| Text, bytes | `kynomesh mcp` | The broker | Ratio |\n{}|", "|---".repeat(4));
    for (bytes, calls) in SIZES {
        let start = async |kind: &ProxyKind| Bridge::start(testbed, *kind).await;
        let measure = async |it: &Bridge| it.cpu_per_call(bytes, calls);
        let [bridge, broker] = cpu_medians(&[ProxyKind::ThisBuild], rounds, start, measure).await?;
        let (bridge, broker) = (bridge[0], broker[0]);
        println!("| {bytes} | {bridge:.0} | {broker:.0} | {:.1} |", bridge / broker);
    }
    Ok(())
}

impl Bridge {
    async fn start(testbed: &Testbed, kind: ProxyKind) -> Result<Self> {
        let broker = Proxy::start(testbed, kind, &[format!("--card-path={CARD_JSONRPC}")]).await?;
        let ((its_input, input), (output, its_output)) = (pipe()?, pipe()?);
        let mut command = pinned(PROXY_CORE, testbed.binary(kind));
        command.args(["mcp", "--log-level=error"]);
        command.arg(format!("http://127.0.0.1:{}", broker.plain_port));
        let process = Process::spawn(command.stdin(its_input).stdout(its_output))?;
        drop(command);
        let this = Self { process, broker, pipes: (input, BufReader::new(output)).into() };
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        this.ask("initialize", &hello)?;
        this.ask("tools/list", &json!({}))?;
        Ok(this)
    }

    fn ask(&self, method: &str, params: &Value) -> Result<Value> {
        let ((input, output), mut line) = (&mut *self.pipes.borrow_mut(), String::new());
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes())?;
        output.read_line(&mut line)?;
        let mut reply: Value = serde_json::from_str(&line)?;
        let result = reply["result"].take();
        ensure!(result.is_object() && result["isError"] != true, "{method} has failed: {line}");
        Ok(result)
    }

    fn cpu_per_call(&self, bytes: usize, calls: usize) -> Result<[f64; 2]> {
        let call = json!({"name": "agent", "arguments": {"message": "x".repeat(bytes)}});
        let read = || anyhow::Ok([self.process.cpu_micros()?, self.broker.process.cpu_micros()?]);
        let before = read()?;
        for _ in 0..calls {
            self.ask("tools/call", &call)?;
        }
        let after = read()?;
        Ok([0, 1].map(|at| (after[at] - before[at]) / calls as f64))
    }
}
