//! A client for any A2A agent, for `kynomesh call` and `kynomesh mcp`.
//!
//! `card` finds an interface, `transport` makes one call on it, and `turn` follows a message until
//! its task has ended or asks for input. `credentials` says which origins may be called, and `token`
//! renews a token. The forms of the messages are in the `a2a` crate.

mod answer;
mod artifacts;
mod card;
mod credentials;
mod json;
mod redirect;
mod setback;
mod token;
mod transport;
mod turn;

pub use self::{
    answer::Answer,
    artifacts::News,
    card::Card,
    credentials::Credentials,
    token::{OAuthClient, TokenSource},
    transport::Transport,
    turn::{Client, Progress, Reply},
};
