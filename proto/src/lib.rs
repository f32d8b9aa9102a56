//! What the parts of kynomesh, and the agent SDKs, agree on: ports, paths and file formats.

pub mod ports;
pub mod sdk;
