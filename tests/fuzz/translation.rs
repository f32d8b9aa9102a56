//! Gives any bytes to the translator, as a request and as a reply in each dialect. What it writes
//! it has to be able to read.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use kynomesh_a2a::{
    Binding, CallInfo, Endpoint, Operation, Routes,
    framing::{Piece, ReplySplitter},
    grpc,
    limits::TRANSLATABLE_BYTES,
    scan::{RequestScanner, describe_call},
    translate::{CallError, Dialect, Exchange, Offer, Upstream},
    url::BaseUrl,
};

const REPLIES: [Operation; 7] = [
    Operation::SendMessage,
    Operation::SubscribeToTask,
    Operation::GetTask,
    Operation::ListTasks,
    Operation::GetPushConfig,
    Operation::ListPushConfigs,
    Operation::GetExtendedCard,
];

/// `choice` picks among the operations and the sizes of pieces.
pub(crate) fn check(choice: u8, bytes: &[u8], base: &BaseUrl) {
    let (text, body) = (String::from_utf8_lossy(bytes), Bytes::copy_from_slice(bytes));
    let requests = [
        Request::post("/rpc").body(body.clone()),
        Request::post("/rest/message:send").body(body.clone()),
        Request::get(format!("/rest{text}")).body(Bytes::new()),
        Request::post("/lf.a2a.v1.A2AService/SendMessage").body(grpc::frame(bytes)),
        Request::post("/lf.a2a.v1.A2AService/ListTasks").body(body),
    ];
    for (request, agent) in requests.iter().flatten().flat_map(|it| Dialect::ALL.map(|to| (it, to)))
    {
        if let Ok(translated) = translate(request, agent) {
            let back = translate(&translated, Dialect::JsonRpc).map(drop);
            // A field that the schema lacks may mean something in the other version.
            assert!(back.is_ok() || agent != Dialect::Grpc, "{back:?}");
        }
    }
    let operation = REPLIES[usize::from(choice) % REPLIES.len()];
    Dialect::ALL.into_iter().for_each(|agent| check_reply(operation, agent, bytes));
    for media_type in ["text/event-stream", "application/grpc"] {
        assert_eq!(
            pieces(media_type, bytes, usize::from(choice) + 1),
            pieces(media_type, bytes, usize::MAX)
        );
    }
    if let Some(offer) = Offer::of_card(bytes, "", |it| it.agent_path(None, None).into()) {
        let _ = (offer.add_to_card(bytes, base, true), offer.add_to_protobuf(bytes, base));
    }
}

fn translate(request: &Request<Bytes>, dialect: Dialect) -> Result<Request<Bytes>, CallError> {
    let (mut routes, mut scanner) = (Routes::default(), RequestScanner::default());
    routes.add(Binding::JsonRpc, "/rpc");
    routes.add(Binding::Rest, "/rest");
    scanner.feed(request.body());
    let route = routes.classify(request.method(), request.uri().path());
    let call = describe_call(route, Some(&mut scanner), request.body(), true);
    let path = if dialect == Dialect::Rest { "/rest" } else { "/rpc" }.to_owned();
    let ((head, body), agent) =
        (request.clone().into_parts(), Upstream { dialect, path, tenant: String::new() });
    Ok(Exchange::new(&call, dialect).translate_request(&call, (&head, &body), &agent)?.call)
}

fn check_reply(operation: Operation, agent: Dialect, bytes: &[u8]) {
    let exchange = |caller: Dialect, agent| {
        let endpoint =
            Endpoint { binding: Some(caller.binding()), version: caller.version(), operation };
        Exchange::new(&CallInfo { endpoint, ..CallInfo::default() }, agent)
    };
    for caller in Dialect::ALL {
        match exchange(caller, agent).translate_message(bytes) {
            Ok(framed) if caller == Dialect::Grpc && operation != Operation::GetExtendedCard => {
                let back = exchange(Dialect::Rest, caller)
                    .translate_message(&framed[grpc::PREFIX_BYTES..]);
                assert!(back.is_ok(), "{back:?}");
            }
            Ok(_) if caller == Dialect::Grpc => {}
            Ok(json) => {
                let json = json.strip_prefix(b"data: ").unwrap_or(&json);
                assert!(serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok());
            }
            Err(error) => {
                let reply = exchange(caller, agent).error_reply(&error, &HeaderMap::new());
                assert_eq!(CallError::of_grpc(reply.headers()).is_some(), caller == Dialect::Grpc);
            }
        }
    }
}

/// Up to the first error.
fn pieces(media_type: &'static str, bytes: &[u8], size: usize) -> Vec<Piece> {
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
    let (mut splitter, mut pieces) =
        (ReplySplitter::new(StatusCode::OK, &headers, TRANSLATABLE_BYTES), Vec::new());
    for chunk in bytes.chunks(size) {
        assert!(splitter.push(chunk).is_ok());
        loop {
            match splitter.next_piece() {
                Ok(Some(piece)) => pieces.push(piece),
                Ok(None) => break,
                Err(_) => return pieces,
            }
        }
    }
    pieces
}
