//! The record of a task: what its agent has said of it, and how that is given to a later reader.
//!
//! A broker copies the agent's replies as [`Piece`]s. A [`Record`] folds them into one task, and
//! writes that in the reader's dialect. The functions here serve the broker: they read what a
//! request asks for, tell when an agent does not have a task, and answer in its place.

mod answer;
mod fold;
mod not_found;
mod pass_through;
mod piece;
mod refusal;
mod request;
mod sent_message;
mod status;
mod usage;
mod view;
mod webhook;
mod write;

pub use self::{
    answer::{Answer, answer_for_ended, answer_for_repeat, answer_with},
    not_found::is_task_not_found,
    piece::{Piece, PieceKind, RecordError},
    refusal::is_refusal,
    request::{ListFilter, history_length, list_filter},
    sent_message::SentMessage,
    status::{Status, read_status},
    usage::{ModelCall, read_model_calls},
    view::View,
    webhook::{Webhook, webhook_change},
    write::{Ending, REASON_KEY, Record},
};

#[cfg(test)]
mod tests;
