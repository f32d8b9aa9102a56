//! With `--no-passthrough`, refuses each request that does not surely lead to an A2A route.
//! With private tasks and passthrough, it refuses those that only might.
//!
//! The cap counts whatever any server could read as A2A. This layer has to be strict the other way:
//! `/admin/x/../../rpc` is a call on one server, and an admin page on another.

use std::sync::Arc;

use kynomesh_a2a::strict::Ambiguity;
use tokio::sync::watch;

use crate::{
    config::Frontend,
    discovery::AgentView,
    net::{Fault, FnLayer, RequestExt, refuse_if},
};

/// Until the agent has served its card, a doubtful call may be a good one that has come too early.
/// It gets `too_early`, or with none goes on.
pub(crate) fn layer(
    frontend: Arc<Frontend>,
    view: watch::Receiver<Arc<AgentView>>,
    too_early: Option<Fault>,
) -> FnLayer {
    refuse_if(move |request| {
        let call = request.info();
        let may_show_a_task = frontend.security.isolate_tasks && call.is_a2a();
        if call.has_certain_route || call.has_open_path || frontend.passthrough && !may_show_a_task
        {
            None
        } else if call.is_a2a() && view.borrow().routes.is_guessing() {
            too_early
        } else if frontend.passthrough {
            Some(Fault::Ambiguous(Ambiguity::Target))
        } else {
            Some(Fault::NotA2a)
        }
    })
}
