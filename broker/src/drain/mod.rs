//! The drain, and the socket on which it is requested.

mod control_socket;
mod phases;

pub(crate) use self::{
    control_socket::ControlSocket,
    phases::{Drain, deadline},
};
pub use self::{
    control_socket::{ControlError, request_drain},
    phases::Drained,
};
