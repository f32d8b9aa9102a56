//! `kynomesh rollout`

use std::{
    io::{Write, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use kynomesh_api::RolloutOrder;
use tokio::time::sleep;

use crate::{
    place::Place,
    rollout::{
        AgentName, RunningAgent,
        cluster::ClusterAgent,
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
    /// Keep it up to date until the rollout is complete or stopped
    #[arg(long, short)]
    watch: bool,
    /// Print JSON; with --watch, a line each second
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct OrderArgs {
    /// How long to wait for the daemon to follow the order
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// The agent's name in its set
    agent: String,
    #[command(flatten)]
    place: Place,
}

pub(crate) async fn run(action: Action) -> Result<ExitCode> {
    let Target { agent, place } = match &action {
        Action::Status(args) => &args.target,
        Action::Promote(args) | Action::Abort(args) => &args.target,
    };
    let name = AgentName { agent: agent.clone(), set: place.set.clone() };
    if let Some(cluster) = place.cluster().await? {
        return act(&action, &ClusterAgent::find(&name, &cluster).await?).await;
    }
    let agent = LocalAgent::find(&name, place.up.daemon_port).await?;
    if !matches!(action, Action::Status(_)) {
        place.check_is_meant(&format!("the agent {}", agent.place()))?;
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
