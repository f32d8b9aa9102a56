//! The broker's own questions to its agent about a task, asked with its sender's credentials.

mod asker;
mod credentials;
mod message_reader;
mod send_key;
mod task_query;

pub(crate) use self::{
    asker::{Answer, Asker, Detail},
    credentials::{Credentials, Replay},
    message_reader::MessageReader,
    send_key::SendKey,
    task_query::TaskQuery,
};
