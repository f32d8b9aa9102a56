//! Warns when the agent serves an A2A call at a path that the broker does not know as a route.
//! Such a call passes through, so it is neither capped nor routed to its task's replica.

use std::{collections::HashSet, sync::Arc};

use http::{Method, header};
use kynomesh_a2a::{Operation, looks_like_rest, scan::RequestScanner};
use parking_lot::Mutex;
use tracing::warn;

use crate::net::{FnLayer, Request, RequestExt, from_fn};

/// How many paths get a warning, and how much of each is logged.
const PATHS: usize = 16;
const PATH_CHARACTERS: usize = 256;

/// The paths that have had their warning. All workers share them.
pub(crate) type WarnedPaths = Arc<Mutex<HashSet<String>>>;

pub(crate) fn layer(warned: WarnedPaths) -> FnLayer {
    from_fn(move |mut request, inner| {
        if request.info().is_a2a() || !is_json_post(&request) {
            return inner.call(request);
        }
        let (call, uri, warned) = (request.info().clone(), request.uri().clone(), warned.clone());
        request.body_mut().scan_rest(RequestScanner::default(), &call);
        let replying = inner.call(request);
        Box::pin(async move {
            let reply = replying.await?;
            let is_jsonrpc = call.late_operation.get().is_some_and(|it| *it != Operation::Unknown);
            if reply.status().is_success()
                && (is_jsonrpc || looks_like_rest(&Method::POST, uri.path()))
            {
                warn_once(&warned, uri.path());
            }
            Ok(reply)
        })
    })
}

/// Stock clients name JSON as their content type. Other uploads are not worth scanning.
fn is_json_post(request: &Request) -> bool {
    let media_type = || request.headers().get(header::CONTENT_TYPE)?.to_str().ok();
    request.method() == Method::POST && media_type().is_none_or(|it| it.contains("json"))
}

fn warn_once(warned: &WarnedPaths, path: &str) {
    let (mut warned, path) =
        (warned.lock(), path.chars().take(PATH_CHARACTERS).collect::<String>());
    if warned.len() < PATHS && warned.insert(path.clone()) {
        warn!(
            path,
            "an A2A call has passed uncounted, because the card does not list its path; \
             list it there, or set --a2a-path"
        );
    }
}
