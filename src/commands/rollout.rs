//! `kynomesh rollout`

use std::{
    io::{Write, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, bail};
use kynomesh_api::RolloutOrder;
use tokio::time::sleep;

use crate::{
    rollout::{
        AgentName, RunningAgent,
        cluster::{ClusterAgent, current_context},
        local::LocalAgent,
        order::give_and_wait,
        report::{Report, State},
    },
    status::{REDRAW_PERIOD, Screen, text::printable},
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Show the two versions side by side. Exits with 3 if the new one is stopped, and 4 while the rollout goes on
    Status(StatusArgs),
    /// Let the new version replace the old one now, even if it has been stopped
    Promote(OrderArgs),
    /// Stop the new version now, as if it had failed its trial
    Abort(OrderArgs),
}

#[derive(clap::Args)]
pub(crate) struct StatusArgs {
    #[command(flatten)]
    target: Target,
    /// Keep it up to date until the rollout is complete or stopped
    #[arg(long, short)]
    watch: bool,
    /// Print JSON; with --watch, a line each second
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct OrderArgs {
    #[command(flatten)]
    target: Target,
    /// How long to wait for the daemon to follow the order
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    name: AgentName,
    #[command(flatten)]
    up: UpFlags,
    #[command(flatten)]
    cluster: Option<ClusterFlags>,
}

#[derive(clap::Args)]
#[group(conflicts_with = "ClusterFlags")]
struct UpFlags {
    /// The agent runs under `kynomesh up`. That is the default, but for an order from a user who has a kubeconfig
    #[arg(long)]
    local: bool,
    /// The same, under the `up` whose daemon has this port
    #[arg(long, value_name = "PORT")]
    daemon_port: Option<u16>,
}

#[derive(clap::Args)]
struct ClusterFlags {
    /// The agent runs on the cluster of the kubeconfig's current context
    #[arg(long)]
    cluster: bool,
    /// The same, for this context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The same, in this namespace [default: that of the context]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
}

pub(crate) async fn run(action: Action) -> Result<ExitCode> {
    let Target { name, up, cluster } = match &action {
        Action::Status(args) => &args.target,
        Action::Promote(args) | Action::Abort(args) => &args.target,
    };
    if let Some(ClusterFlags { context, namespace, .. }) = cluster {
        let agent = ClusterAgent::find(name, context.clone(), namespace.clone()).await?;
        return act(&action, &agent).await;
    }
    let agent = LocalAgent::find(name, up.daemon_port).await?;
    let is_chosen = up.local || up.daemon_port.is_some();
    // The same file often runs in both places, so the agent's name does not say which is meant.
    if !is_chosen
        && !matches!(action, Action::Status(_))
        && let Some(context) = current_context()
    {
        bail!(
            "give --local for the agent {}, or --cluster for one on the cluster {context}",
            agent.place()
        );
    }
    act(&action, &agent).await
}

async fn act(action: &Action, agent: &impl RunningAgent) -> Result<ExitCode> {
    let (order, args) = match action {
        Action::Status(args) => return show(args, agent).await,
        Action::Promote(args) => (RolloutOrder::Promote, args),
        Action::Abort(args) => (RolloutOrder::Abort, args),
    };
    let outcome = give_and_wait(agent, order, args.timeout).await?;
    writeln!(stdout(), "{}", printable(&outcome))?;
    Ok(ExitCode::SUCCESS)
}

async fn show(args: &StatusArgs, agent: &impl RunningAgent) -> Result<ExitCode> {
    let mut screen = Screen::default();
    loop {
        let report = Report::read(agent).await?;
        let text = match (args.json, args.watch) {
            (true, true) => serde_json::to_string(&report)?,
            (true, false) => serde_json::to_string_pretty(&report)?,
            (false, _) => report.text(agent.place()),
        };
        if !args.watch || report.state != State::InProgress {
            // The exit code has to stand although the output's reader has left.
            let _ = screen.clear().and_then(|()| writeln!(stdout(), "{text}"));
            return Ok(report.state.exit_code());
        }
        if args.json {
            writeln!(stdout(), "{text}")?;
            sleep(REDRAW_PERIOD).await;
        } else {
            screen.show(&text).await?;
        }
    }
}
