//! The drain, and the socket on which it is requested.

mod control_socket;
mod phases;
mod saved_retirement;

pub(crate) use self::{
    control_socket::ControlSocket,
    phases::{Drain, deadline},
    saved_retirement::SavedRetirement,
};
pub use self::{
    control_socket::{ControlError, request_drain},
    phases::Drained,
};
