//! `kynomesh call`: `conversation` decides what to send next, and `printer` shows the replies.

mod conversation;
mod printer;

pub(crate) use self::{
    conversation::{Conversation, Ending},
    printer::Printer,
};
