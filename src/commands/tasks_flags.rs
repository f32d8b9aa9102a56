//! The flags of `kynomesh tasks` that say whom to ask, and for which tasks.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use kynomesh_a2a::record::Status;
use kynomesh_client::Card;
use kynomesh_operator::{Filter, parse_caller, parse_states, parse_time};
use reqwest::Url;

use super::{
    address::written_like_url,
    client_flags::{BindingFlag, ClientArgs},
};
use crate::{
    place::{Place, RunningSet},
    tasks::Source,
};

/// One `--state` may stand for several. Under its own name, clap would take a `Vec` for a repeated flag.
type States = Vec<Status>;

#[derive(clap::Args)]
pub(super) struct FilterFlags {
    /// Only this caller's, such as key:alice, jwt:ISSUER#SUBJECT or agent:planner
    #[arg(long, value_name = "NAME", value_parser = parse_caller)]
    caller: Option<String>,
    /// Only those in this state, such as working, failed or unfinished; repeat it, or use commas
    #[arg(long, value_name = "STATE", value_delimiter = ',', value_parser = parse_states)]
    state: Vec<States>,
    /// Only those of this context
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Only those that had yet to end at this time, such as 10m or 2027-01-03T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only those that ended before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

#[derive(clap::Args)]
pub(super) struct SourceFlags {
    /// Only this agent's tasks
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten, next_help_heading = "With a URL")]
    client: ClientArgs,
    #[command(flatten, next_help_heading = "With a URL")]
    binding: BindingFlag,
    #[command(flatten)]
    place: Place,
}

impl FilterFlags {
    pub(super) fn for_source(&self, source: &Source) -> Result<Filter> {
        let agent = match source {
            Source::Journal(_, agent) => agent.clone(),
            Source::Agent(_) if self.caller.is_some() => {
                bail!("--caller is for a set's operator; give no URL")
            }
            Source::Agent(_) => String::new(),
        };
        Ok(Filter {
            agent,
            caller: self.caller.clone().unwrap_or_default(),
            states: self.state.concat(),
            context: self.context.clone().unwrap_or_default(),
            since: self.since,
            until: self.until,
        })
    }
}

impl SourceFlags {
    pub(super) async fn connect(&self, url: Option<Url>) -> Result<Source> {
        let Some(url) = url else {
            let set = RunningSet::find(&self.place).await?;
            return Ok(Source::Journal(set.operator, self.agent.clone().unwrap_or_default()));
        };
        ensure!(
            self.agent.is_none() && self.place.set.is_none() && !self.place.is_chosen(),
            "a URL names one agent; leave it out to choose an agent or a set by a flag"
        );
        let transport = self.client.transport(&url)?;
        let card = Card::fetch(&transport, &url).await?;
        Ok(Source::Agent(card.client(transport, self.binding.get())?.into()))
    }
}

/// One argument is a task's id, unless it is written like a URL.
pub(super) fn url_and_id(names: &[String]) -> Result<(Option<Url>, Option<String>)> {
    match (names.first().and_then(|it| written_like_url(it)), names.get(1)) {
        (Some(url), id) => Ok((Some(url), id.cloned())),
        (None, None) => Ok((None, names.first().cloned())),
        (None, Some(_)) => bail!("the first of two arguments must be a URL"),
    }
}
