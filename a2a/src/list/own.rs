//! `ListTasks` as a proxy calls it for itself, to learn what its agent has.

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode};
use serde_json::{Value, json};

use crate::{
    client::{base_url, write_request},
    grpc,
    headers::{A2A_VERSION, content_type},
    operations::{Binding, IdsInReply, Operation, Version},
    scan::{ReplyScanner, ReplySummary},
};

/// The largest page that A2A allows.
pub const MAX_PAGE_SIZE: i32 = 100;

/// The request, in A2A 1.0, for the page with this token. `path` is that of JSON-RPC, or the prefix
/// of REST. `params` is an object of further fields, such as `contextId` and `tenant`, or null.
pub fn own_list_request(
    binding: Binding,
    path: &str,
    token: &str,
    params: Value,
) -> Option<Request<Bytes>> {
    let (version, path) = (Version::V1_0, if binding == Binding::Grpc { "" } else { path });
    let tenant = params["tenant"].as_str().unwrap_or_default();
    let base = base_url(&format!("/{}", path.trim_start_matches('/')), binding, version, tenant);
    let mut all = json!({"pageSize": MAX_PAGE_SIZE, "pageToken": token, "historyLength": 0});
    if let Value::Object(further) = params {
        all.as_object_mut()?.extend(further);
    }
    let mut request = write_request(Operation::ListTasks, all, (binding, version), &base).ok()?;
    request.headers_mut().insert(A2A_VERSION, HeaderValue::from_static(version.text()));
    Some(request)
}

/// The ids and the state of one task of a page.
pub fn summarize_task(binding: Binding, task: &[u8]) -> ReplySummary {
    let mut scanner = ReplyScanner::new(StatusCode::OK, &content_type(binding), IdsInReply::Task);
    match binding {
        Binding::Grpc => scanner.feed(&grpc::frame(task)),
        _ => scanner.feed(task),
    }
    scanner.summary().clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Routes,
        list::ListRequest,
        scan::{RequestScanner, describe_call},
    };

    #[test]
    fn it_reads_as_a_listing_from_that_token_on_each_binding() {
        let mut routes = Routes::default();
        routes.add(Binding::JsonRpc, "/");
        routes.add(Binding::Rest, "/");
        for binding in [Binding::JsonRpc, Binding::Rest, Binding::Grpc] {
            let (request, mut scanner) = (
                own_list_request(binding, "", "a+b=", json!({"tenant": "t", "contextId": "c"}))
                    .unwrap(),
                RequestScanner::default(),
            );
            scanner.feed(request.body());
            let route = routes.classify(request.method(), request.uri().path());
            let call = describe_call(route, Some(&mut scanner), request.body(), true);
            assert_eq!(
                (call.endpoint.binding, call.operation()),
                (Some(binding), Operation::ListTasks)
            );
            let target = request.uri().path_and_query().unwrap();
            let read = ListRequest::read(&call, target, request.body()).unwrap();
            assert_eq!((&*read.token, read.size), ("a+b=", Some(100)));
            let filter = crate::record::list_filter(&call, request.uri(), request.body()).unwrap();
            assert_eq!((&*call.tenant, &*filter.context), (&b"t"[..], "c"));
        }
    }
}
