//! The brokers of one agent and their daemon, with a scripted agent behind each broker.

use std::{fs, net::TcpListener, time::SystemTime};

use http::Response;
use kynomesh_trust::{self as trust, Identity, LONG_LIFETIME, Purpose};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

pub(crate) struct Group {
    pub(crate) brokers: Vec<Broker>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) daemon: Process,
    pub(crate) daemon_url: String,
    /// The flags that make a process one of the agent's.
    pub(crate) membership: [String; 3],
    _directory: TempDir,
}

impl Group {
    pub(crate) async fn of(count: usize) -> Self {
        Self::with(count, json!({}), &[]).await
    }

    /// Returns when each broker knows that the others are ready, and has its cap. `variables`
    /// are the brokers'.
    pub(crate) async fn with(count: usize, rate_limit: Value, variables: &[(&str, &str)]) -> Self {
        Self::with_each(rate_limit, &[variables].repeat(count)).await
    }

    /// The same, with variables for each broker.
    pub(crate) async fn with_each(rate_limit: Value, variables: &[&[(&str, &str)]]) -> Self {
        let count = variables.len();
        let (directory, now) = (TempDir::new().unwrap(), SystemTime::now());
        let authority = trust::new_authority(now).unwrap();
        let identity = |name: String| {
            let names = std::slice::from_ref(&name);
            let own =
                trust::issue(&authority, Purpose::Identity, names, now, LONG_LIFETIME).unwrap();
            let written = Identity::write(&directory.path().join(&name), &authority, &own).unwrap();
            format!("--identity-dir={}", written.0.display())
        };
        let spec = json!({"name": "a", "container": {}, "scale": {"disabled": true}, "rateLimit": rate_limit, "conversations": {"holdIdle": "Never"}});
        let deploys = json!([{"metadata": {}, "spec": spec, "status": {"readyReplicas": count}}]);
        fs::write(directory.path().join("agents.json"), deploys.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut daemon = kynomesh(&["daemon", "--set=s", &format!("--listen={address}")]);
        daemon.arg(identity(trust::DAEMON_NAME.to_owned())).arg("--run-dir").arg(directory.path());
        let daemon = Process::start(&mut daemon);

        let (to_daemon, identity) =
            (format!("--daemon={address}"), identity(trust::broker_name("a")));
        let (mut brokers, mut agents) = (Vec::new(), Vec::new());
        for (number, own) in variables.iter().enumerate() {
            let variables = [&[("KYNOMESH_HOLD_SECONDS", "900")], *own].concat();
            let name = format!("--replica-name={number}");
            let flags =
                [&*to_daemon, &identity, &name, "--agent-name=a", "--sibling-listen=127.0.0.1:0"];
            brokers.push(Broker::with_variables(&flags, &variables).await);
            agents.push(Agent::start(&brokers[number].agent_socket()));
        }
        // A leader has all of a cap, and the others none.
        let has_leader = rate_limit["perCaller"].is_object();
        let has_cap = rate_limit["maxInFlight"].is_u64();
        for broker in &brokers {
            until("a broker to join", async || {
                broker.probe("/readyz").await == 200
                    && broker.metric("broker_ready_siblings").await == (count - 1) as f64
                    && (has_leader
                        || (broker.metric("broker_max_inflight_requests").await > 0.0) == has_cap)
            })
            .await;
        }
        Self {
            brokers,
            agents,
            daemon,
            daemon_url: format!("http://{address}"),
            membership: [to_daemon, identity, "--agent-name=a".into()],
            _directory: directory,
        }
    }

    /// Starts a new broker at the sibling address of one that has been killed.
    pub(crate) async fn restart(&mut self, number: usize) {
        let killed = &mut self.brokers[number].process;
        killed.exit().await;
        let address = killed.logged("\"listening\"").await["siblings"].take();
        let own = [
            format!("--replica-name={number}"),
            format!("--sibling-listen={}", address.as_str().unwrap()),
        ];
        let flags: Vec<_> = self.membership.iter().chain(&own).map(String::as_str).collect();
        self.brokers[number] = Broker::start(&flags).await;
        self.agents[number] = Agent::start(&self.brokers[number].agent_socket());
    }

    /// A metric's value at each broker.
    pub(crate) async fn metric(&self, series: &str) -> Vec<f64> {
        futures::future::join_all(self.brokers.iter().map(|it| it.metric(series))).await
    }

    /// A send on REST, whose message has these fields.
    pub(crate) fn send(&self, broker: usize, message: Value) -> RequestBuilder {
        self.brokers[broker].post("/rest/message:send").json(&json!({"message": message}))
    }

    /// The next request at any agent, with that agent's number.
    pub(crate) async fn next(&mut self) -> (usize, Exchange) {
        let waiting = self.agents.iter_mut().map(|agent| Box::pin(agent.next()));
        let (exchange, number, _) = futures::future::select_all(waiting).await;
        (number, exchange)
    }

    /// Has whichever agent gets `request` answer with `reply`, and returns that agent's number.
    pub(crate) async fn serve(&mut self, request: RequestBuilder, reply: &Value) -> usize {
        let call = start(request);
        let (number, exchange) = self.next().await;
        answer(exchange, reply).await;
        let answered = call.answer().await;
        assert!(answered.is_ok(), "{answered:?}");
        number
    }

    /// Gives one replica the task "t" in the context "c", in this state.
    pub(crate) async fn make_task(&mut self, broker: usize, state: &str) {
        let reply = json!({"task": task(state)});
        assert_eq!(self.serve(self.send(broker, json!({})), &reply).await, broker);
    }
}

/// The task "t" in the context "c".
pub(crate) fn task(state: &str) -> Value {
    json!({"id": "t", "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

pub(crate) async fn answer(mut exchange: Exchange, reply: &Value) {
    exchange.body().await;
    exchange
        .answer(Response::builder().header("content-type", "application/json"), reply.to_string());
}
