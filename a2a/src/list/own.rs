//! `ListTasks` as a proxy calls it for itself, to learn what its agent has.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use prost::encoding::{int32, string};
use serde_json::json;
use url::form_urlencoded;

use super::page::{SIZE_FIELD, TOKEN_FIELD};
use crate::{
    grpc,
    headers::A2A_VERSION,
    operations::{Binding, IdsInReply, Operation, Version},
    scan::{ReplyScanner, ReplySummary},
};

/// The largest page that A2A allows.
pub const MAX_PAGE_SIZE: i32 = 100;

/// The request, in A2A 1.0, for the page with this token. `path` is that of JSON-RPC, or the prefix
/// of REST.
pub fn own_list_request(binding: Binding, path: &str, token: &str) -> Option<Request<Bytes>> {
    let (row, column) = (Operation::ListTasks.row()?, Version::V1_0 as usize);
    let (method, target, body) = match binding {
        Binding::JsonRpc => {
            let params = json!({"pageSize": MAX_PAGE_SIZE, "pageToken": token, "historyLength": 0});
            let call =
                json!({"jsonrpc": "2.0", "id": 0, "method": row.jsonrpc[column], "params": params});
            (Method::POST, format!("/{}", path.trim_start_matches('/')), call.to_string().into())
        }
        Binding::Rest => {
            let token: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
            let (prefix, route) = (path.trim_end_matches('/'), row.rest.1[column]);
            let query = format!("pageSize={MAX_PAGE_SIZE}&historyLength=0&pageToken={token}");
            (Method::GET, format!("{prefix}/{route}?{query}"), Bytes::new())
        }
        Binding::Grpc => {
            let mut message = Vec::new();
            int32::encode(SIZE_FIELD, &MAX_PAGE_SIZE, &mut message);
            string::encode(TOKEN_FIELD, &token.to_owned(), &mut message);
            let (service, method) = (Version::V1_0.grpc_service(), row.grpc[column].0);
            (Method::POST, format!("/{service}/{method}"), grpc::frame(&message))
        }
    };
    let mut request = Request::builder().method(method).uri(target);
    *request.headers_mut()? = content_type(binding);
    request.header(A2A_VERSION, "1.0").body(body).ok()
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

fn content_type(binding: Binding) -> HeaderMap {
    let mut headers = HeaderMap::new();
    match binding {
        Binding::Grpc => grpc::set_content_type(&mut headers),
        _ => _ = headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
    }
    headers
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
        for binding in [Binding::JsonRpc, Binding::Rest, Binding::Grpc] {
            let (request, mut scanner) =
                (own_list_request(binding, "", "a+b=").unwrap(), RequestScanner::default());
            scanner.feed(request.body());
            let route = Routes::guessing().classify(request.method(), request.uri().path());
            let call = describe_call(route, Some(&mut scanner), request.body(), true);
            assert_eq!(
                (call.endpoint.binding, call.operation()),
                (Some(binding), Operation::ListTasks)
            );
            let target = request.uri().path_and_query().unwrap();
            let read = ListRequest::read(&call, target, request.body()).unwrap();
            assert_eq!((&*read.token, read.size), ("a+b=", Some(100)));
        }
    }
}
