//! `kynomesh call`: `conversation` decides what to send next, and `printer` shows the replies.

mod conversation;
mod output_dir;
mod printer;
mod running_task;

pub(crate) use self::{
    conversation::{Conversation, Ending},
    output_dir::OutputDir,
    printer::{Printer, note, text_of},
    running_task::RunningTask,
};
