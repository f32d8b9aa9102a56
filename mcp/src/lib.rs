//! `kynomesh mcp`: offers A2A agents as the tools of an MCP server.
//!
//! `agents` knows their cards, and `tools` describes them. `bridge` answers a tool call: it starts
//! one of the `runs`, which keeps a `report` of its task up to date, and `result` turns that into MCP
//! content. A `handle` lets the host come back to the task. `serve` has the two transports.

mod agents;
mod bridge;
mod handle;
mod report;
mod result;
mod runs;
mod serve;
mod tools;
mod user;

pub use self::{
    agents::Address,
    bridge::Bridge,
    serve::{HttpSettings, serve_http, serve_stdio},
    user::PASSED_HEADERS,
};
