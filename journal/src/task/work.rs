//! What a task has cost, and which sends have asked for it.

use kynomesh_a2a::record::{ModelCall, Status};
use kynomesh_proto::journal::{Lineage, Tokens};
use prost::Message;

const MAX_SENDS: usize = 32;
const MAX_MODEL_CALLS: usize = 1000;

/// It is stored, so no tag may change.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Work {
    /// That of the replica where the task last was.
    #[prost(string, tag = "1")]
    pub(crate) version: String,
    /// When its first send began, and its latest.
    #[prost(int64, tag = "2")]
    pub(crate) began_micros: i64,
    #[prost(int64, tag = "3")]
    pub(crate) turn_began_micros: i64,
    /// Whether the agent has yet to stop working on that latest send.
    #[prost(bool, tag = "4")]
    is_in_turn: bool,
    /// The length of the turns that are over.
    #[prost(uint64, tag = "5")]
    pub(crate) worked_micros: u64,
    #[prost(message, repeated, tag = "6")]
    model_calls: Vec<Tokens>,
    /// Its first send, and its latest few.
    #[prost(message, repeated, tag = "7")]
    pub(crate) sends: Vec<Lineage>,
}

impl Work {
    /// A broker may tell of one send several times.
    pub(crate) fn begin_turn(&mut self, began_micros: i64, lineage: Option<Lineage>) {
        if began_micros <= self.turn_began_micros {
            return;
        }
        if self.began_micros == 0 {
            self.began_micros = began_micros;
        }
        (self.turn_began_micros, self.is_in_turn) = (began_micros, true);
        if self.sends.len() == MAX_SENDS {
            self.sends.remove(1);
        }
        self.sends.extend(lineage);
    }

    /// Ends the turn if the agent has stopped. A follow-up's first event may still show the last
    /// turn's question, with its time.
    pub(crate) fn note_status(&mut self, status: Status, now: i64) {
        let time = status.micros.filter(|it| *it >= self.turn_began_micros);
        if self.is_in_turn && (status.has_ended() || status.is_waiting() && time.is_some()) {
            self.worked_micros = self.working_micros(time.unwrap_or(now).min(now));
            self.is_in_turn = false;
        }
    }

    /// With the turn that is under way.
    pub(crate) fn working_micros(&self, now: i64) -> u64 {
        let turn = if self.is_in_turn { now.saturating_sub(self.turn_began_micros) } else { 0 };
        self.worked_micros.saturating_add(turn.try_into().unwrap_or(0))
    }

    /// An agent repeats a report in later events and in the whole task. A prompt grows with each call
    /// to the model, so two reports with the same input are taken for one call.
    pub(crate) fn note_model_call(&mut self, ModelCall { input, output }: ModelCall) {
        if let Some(known) = self.model_calls.iter_mut().rfind(|it| it.input == input) {
            known.output = known.output.max(output);
        } else if self.model_calls.len() < MAX_MODEL_CALLS {
            self.model_calls.push(Tokens { input, output });
        }
    }

    /// Nothing if the agent has reported none.
    pub(crate) fn tokens(&self) -> Option<Tokens> {
        let add =
            |a: Tokens, b: Tokens| Tokens { input: a.input + b.input, output: a.output + b.output };
        self.model_calls.iter().copied().reduce(add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(state: &str, micros: i64) -> Status {
        Status { micros: Some(micros), ..Status::named(state).unwrap() }
    }

    #[test]
    fn the_wait_for_a_caller_is_no_work() {
        let mut work = Work::default();
        work.begin_turn(100, None);
        work.note_status(at("input-required", 130), 150);
        work.begin_turn(100, None);
        assert_eq!(work.working_micros(900), 30);

        work.begin_turn(1000, None);
        work.note_status(at("input-required", 130), 1010);
        assert_eq!(work.working_micros(1020), 50);
        work.note_status(at("completed", 1040), 5000);
        assert_eq!((work.began_micros, work.working_micros(9000)), (100, 70));
    }

    #[test]
    fn a_call_to_the_model_counts_once_however_often_it_is_reported() {
        let mut work = Work::default();
        assert_eq!(work.tokens(), None);
        for (input, output) in [(10, 1), (10, 3), (25, 4), (25, 4), (10, 3)] {
            work.note_model_call(ModelCall { input, output });
        }
        assert_eq!(work.tokens(), Some(Tokens { input: 35, output: 7 }));
    }
}
