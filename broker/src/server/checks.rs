//! The layers with which the broker's stacks and the activator's all go on, once a call has been read.

use std::{rc::Rc, sync::Arc};

use tokio_util::sync::CancellationToken;
use tower::Layer;

use crate::{
    config::Frontend,
    net::{SharedService, optional},
    proxy::{
        add_cors, check_caller, check_connection, check_request, forwarding_headers, record_calls,
        render_errors, tunnel_upgrades,
    },
    telemetry::{Metrics, Traces, UnservedCounts},
    upstream::AgentClient,
};

pub(super) fn layers(
    frontend: &Frontend,
    metrics: &Arc<Metrics>,
    unserved: Option<Arc<UnservedCounts>>,
    traces: Option<Arc<Traces>>,
    agent: Option<Rc<AgentClient>>,
) -> impl Layer<SharedService, Service = SharedService> + use<> {
    let is_recorded = traces.is_some() || frontend.access_log;
    (
        // Outside the errors, so that every refusal is recorded.
        optional(is_recorded.then(|| record_calls::layer(traces, frontend.access_log))),
        add_cors::layer(agent),
        render_errors::layer(metrics.clone(), unserved),
        check_connection::layer(),
        optional(frontend.security.checks_callers().then(check_caller::layer)),
        check_request::layer(),
    )
}

/// What follows them on a port that callers reach.
pub(super) fn for_callers(
    frontend: &Frontend,
    drain_deadline: &CancellationToken,
) -> impl Layer<SharedService, Service = SharedService> + use<> {
    (
        // Before the `Upgrade` header is removed.
        tunnel_upgrades::layer(drain_deadline.clone()),
        forwarding_headers::layer(
            frontend.public_base_url.as_ref(),
            frontend.trusted_proxies.clone(),
        ),
    )
}
