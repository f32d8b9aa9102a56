//! The gRPC binding (§10), and the gRPC health service beside it.

use std::sync::Arc;

use a2a::{A2AError, methods};
use a2a_grpc::{GrpcHandler, errors::a2a_error_to_status};
use a2a_pb::a2a_service_server::{A2aServiceServer, SERVICE_NAME};
use a2a_server::{RequestHandler, jsonrpc::MAX_REQUEST_BODY_BYTES};
use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use kynomesh_a2a::framing::only_message;
use prost::Message;
use tonic::service::Routes;

use super::{body, checks, version};

pub(crate) fn router(handler: Arc<impl RequestHandler>) -> Router {
    let service = A2aServiceServer::new(GrpcHandler::new(handler))
        .max_decoding_message_size(MAX_REQUEST_BODY_BYTES);
    let routes = Routes::new(service).add_service(tonic_health::server::health_reporter().1);
    routes.prepare().into_axum_router().layer(middleware::from_fn(check_a2a_calls))
}

async fn check_a2a_calls(request: Request, sdk: Next) -> Response {
    if request.uri().path().split('/').nth(1) != Some(SERVICE_NAME) {
        return sdk.run(request).await;
    }
    match check(request).await {
        Ok(request) => sdk.run(request).await,
        Err(error) => a2a_error_to_status(&error).into_http(),
    }
}

/// Every A2A request is a single message, so it can be read to its end first.
async fn check(request: Request) -> Result<Request, A2AError> {
    let (head, body) = request.into_parts();
    let bytes = body::read_request(body).await?;
    version::check(&head)?;
    // The SDK refuses a message that is compressed, or cannot be decoded.
    let Some(message) = only_message(&bytes) else {
        return Ok(Request::from_parts(head, bytes.into()));
    };
    match head.uri.path().rsplit('/').next() {
        Some(methods::SEND_MESSAGE | methods::SEND_STREAMING_MESSAGE) => {
            Message::decode(message).map_or(Ok(()), |send| checks::protobuf_send(&send))?;
        }
        Some(methods::LIST_TASKS) => {
            Message::decode(message).map_or(Ok(()), |list| checks::protobuf_list(&list))?;
        }
        _ => {}
    }
    Ok(Request::from_parts(head, bytes.into()))
}
