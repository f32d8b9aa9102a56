//! The Tower layers, one in each file. None imports another. `server/stacks.rs` has their order.

pub(crate) mod add_cors_to_errors;
pub(crate) mod admit;
pub(crate) mod answer_siblings;
pub(crate) mod check_connection;
pub(crate) mod check_request;
pub(crate) mod count_requests;
pub(crate) mod decline_sibling_offers;
pub(crate) mod end_broken_event_streams;
pub(crate) mod end_broken_grpc_streams;
pub(crate) mod forwarding_headers;
pub(crate) mod outlast_callers;
pub(crate) mod read_call;
pub(crate) mod record_calls;
pub(crate) mod refuse_late_sends;
pub(crate) mod refuse_passthrough;
pub(crate) mod render_errors;
pub(crate) mod rewrite_cards;
pub(crate) mod rewrite_redirects;
pub(crate) mod route;
pub(crate) mod send_to_agent;
pub(crate) mod serve_reflection;
pub(crate) mod track_tasks;
pub(crate) mod tunnel_upgrades;
pub(crate) mod warn_of_missed_routes;
