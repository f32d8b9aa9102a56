//! Files, sockets and standard error, handled in one way by every process of kynomesh.

pub mod file;
pub mod net;
pub mod stderr;
