//! Files, sockets, standard error and the process itself, handled in one way by every part of kynomesh.

pub mod file;
pub mod net;
pub mod process;
pub mod stderr;
