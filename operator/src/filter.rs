//! Which tasks are asked for, and how a user writes that.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use kynomesh_a2a::record::Status;
use kynomesh_proto::journal::TaskSearch;

const UNFINISHED: &str = "unfinished";

/// What is empty or absent lets every task through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// An agent's short name.
    pub agent: String,
    /// As [`parse_caller`] gives it.
    pub caller: String,
    /// Any of these.
    pub states: Vec<Status>,
    /// A context's id.
    pub context: String,
    /// Only tasks that had yet to end at this time.
    pub since: Option<Timestamp>,
    /// Only tasks that ended before this time.
    pub until: Option<Timestamp>,
}

impl Filter {
    pub(crate) fn to_search(&self) -> TaskSearch {
        // Zero would turn the filter off.
        let micros = |time: Option<Timestamp>| time.map_or(0, |it| it.as_microsecond().max(1));
        TaskSearch {
            agent: self.agent.clone(),
            caller: self.caller.clone(),
            states: self.states.iter().map(|it| it.state).collect(),
            context: self.context.clone().into(),
            since_micros: micros(self.since),
            until_micros: micros(self.until),
            ..TaskSearch::default()
        }
    }
}

/// Reads a caller's whole name. A bare one would match nobody, and nothing would say why.
pub fn parse_caller(text: &str) -> Result<String, String> {
    match text.split_once(':') {
        Some(("key" | "agent", name)) if !name.is_empty() => Ok(text.to_owned()),
        Some(("jwt", name)) if name.contains('#') => Ok(text.to_owned()),
        _ => Err("write key:NAME, jwt:ISSUER#SUBJECT or agent:NAME".to_owned()),
    }
}

/// Reads a state's name, or `unfinished` for all in which a task has yet to end.
pub fn parse_states(text: &str) -> Result<Vec<Status>, String> {
    let name = text.trim().to_lowercase().replace("task_state_", "").replace('_', "-");
    match Status::named(&name.replace("cancelled", "canceled")) {
        Some(state) => Ok(vec![state]),
        None if name == UNFINISHED => Ok(Status::each().filter(|it| !it.has_ended()).collect()),
        None => {
            let names: Vec<_> = Status::each().skip(1).map(Status::name).collect();
            Err(format!("write one of {}, or {UNFINISHED}", names.join(", ")))
        }
    }
}

/// Reads a time with its offset, or how long ago it was.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let ago = || {
        let span: Span = text.parse().ok()?;
        let length: SignedDuration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Timestamp::now().checked_sub(length.abs()).ok()
    };
    let example = "write how long ago, such as 10m or 2d, or a time such as 2027-01-03T09:00:00Z";
    text.parse().ok().or_else(ago).ok_or_else(|| example.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_read_as_people_write_it_or_says_what_to_write() {
        let names =
            |text| Vec::from_iter(parse_states(text).unwrap().into_iter().map(Status::name));
        assert_eq!(
            ["TASK_STATE_INPUT_REQUIRED", "Input-Required"].map(names),
            [["input-required"]; 2]
        );
        assert_eq!(names("cancelled"), ["canceled"]);
        assert_eq!(
            names("unfinished")[1..],
            ["submitted", "working", "input-required", "auth-required"]
        );
        assert!(parse_states("done").unwrap_err().contains("completed"));

        let hours_ago =
            |text| parse_time(text).unwrap().duration_until(Timestamp::now()).as_hours();
        assert_eq!(["2d", "90m", "1h 30m ago"].map(hours_ago), [48, 1, 1]);
        assert_eq!(parse_time("1970-01-01T01:00:01+01:00").unwrap().as_second(), 1);
        assert!(
            ["10", "1970-01-01T00:00:00", "99999999999d"].iter().all(|it| parse_time(it).is_err())
        );
        assert!(["alice", "key:", "jwt:https://issuer"].iter().all(|it| parse_caller(it).is_err()));
    }
}
