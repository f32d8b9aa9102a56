//! Files and sockets, handled in one way by every process of kynomesh.

pub mod file;
pub mod net;
