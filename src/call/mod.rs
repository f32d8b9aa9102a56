//! A client for any A2A agent, for `kynomesh call`.
//!
//! `card` finds an interface, `transport` makes one call on it, `conversation` decides what to send
//! next, and `printer` shows the replies. The forms of the messages are in the `a2a` crate.

mod card;
mod conversation;
mod printer;
mod transport;

pub(crate) use self::{
    card::Card,
    conversation::{Conversation, Ending},
    printer::Printer,
    transport::Transport,
};
