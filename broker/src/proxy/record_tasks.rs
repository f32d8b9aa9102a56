//! Gives the journal a copy of each reply that tells of a task, and each change to a task's webhooks.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use futures::TryFutureExt;
use kynomesh_a2a::{
    CallInfo, Operation, Version,
    compression::PlainBody,
    headers::is_event_stream,
    record::{Webhook, history_length, webhook_change},
    scan::Outcome,
    strict,
    translate::Dialect,
};
use kynomesh_proto::journal::{Piece, PieceKind, Sender, WebhookChange};
use tokio::sync::Semaphore;

use crate::{
    config::limits,
    discovery::Discovery,
    journal::{Journal, Origin, Recording, Source, micros_now},
    net::{
        FnLayer, Request, RequestExt, Response, ResponseFuture, SharedService, from_fn, scan_reply,
    },
    queries::{Credentials, MessageReader, TaskQuery},
};

pub(crate) struct Handles {
    pub(crate) journal: Arc<Journal>,
    pub(crate) discovery: Arc<Discovery>,
    /// For large messages, with a permit for each byte.
    pub(crate) reply_budget: Arc<Semaphore>,
    pub(crate) are_private: bool,
}

/// What a request says beside its ids.
struct Asked {
    is_shortened: bool,
    webhook: Option<WebhookChange>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    use Operation::*;
    let handles = Rc::new(handles);
    from_fn(move |request, inner| match request.info().operation() {
        SendMessage | SendStreamingMessage => handles.record(request, true, inner),
        GetTask | CancelTask | SubscribeToTask
            if handles.journal.is_open(&request.info().ids.task) =>
        {
            handles.record(request, false, inner)
        }
        CancelTask => handles.record(request, true, inner),
        GetTask | SubscribeToTask if handles.journal.pending_end().is_some() => {
            handles.record(request, false, inner)
        }
        ListTasks if handles.journal.has_open_task() || handles.journal.pending_end().is_some() => {
            handles.watch_list(request, inner)
        }
        CreatePushConfig | DeletePushConfig => handles.record_webhook(request, inner),
        _ => inner.call(request),
    })
}

/// A webhook may come after a large message. The call is admitted, so the cap bounds this work.
fn unpack(request: &Request) -> PlainBody<'_> {
    PlainBody::of(request.headers(), request.body().buffered(), limits::ROUTED_BYTES)
}

fn read_request(request: &Request, plain: &PlainBody) -> Asked {
    let (call, uri) = (request.info(), request.uri());
    let is_read = request.body().is_read() && plain.error.is_none();
    let is_0_3 = call.endpoint.version == Version::V0_3;
    let to_change = |Webhook { id, url, token, authorization }| WebhookChange {
        id,
        url,
        token,
        authorization,
        is_0_3,
    };
    Asked {
        is_shortened: !is_read || history_length(call, uri, &plain.bytes).is_some(),
        webhook: webhook_change(call, uri, &plain.bytes).map(to_change),
    }
}

impl Handles {
    /// `is_origin` says whether the reply begins the task's record, or takes that over.
    fn record(
        self: &Rc<Self>,
        mut request: Request,
        is_origin: bool,
        inner: &SharedService,
    ) -> ResponseFuture {
        let call = request.info().clone();
        let (Some(dialect), Some(query)) =
            (Dialect::of_call(&call), TaskQuery::of(&request, &self.discovery))
        else {
            return inner.call(request);
        };
        let Asked { is_shortened, webhook } = read_request(&request, &unpack(&request));
        request.extensions_mut().insert(query.clone());
        let (this, run) = (self.clone(), self.journal.run());
        let began_micros = if call.is_send() { micros_now().cast_signed() } else { 0 };
        Box::pin(inner.call(request).map_ok(move |mut reply: Response| {
            if !reply.status().is_success() {
                return reply;
            }
            let is_stream =
                is_event_stream(reply.headers()) || call.is_grpc && call.operation().is_streaming();
            let kind = match call.operation() {
                Operation::GetTask | Operation::CancelTask => PieceKind::Task,
                _ if is_stream => PieceKind::Event,
                _ => PieceKind::SendReply,
            };
            let is_whole = !is_stream && !is_shortened;
            let form = Piece {
                dialect: dialect as i32,
                kind: kind.into(),
                is_whole,
                message: Bytes::new(),
            };
            let source = if is_origin {
                let sender = Sender {
                    scope: query.credentials.scope.clone(),
                    caller: call
                        .identity
                        .as_ref()
                        .map(|it| it.name().to_owned())
                        .unwrap_or_default(),
                    private_context: this.are_private.then(Bytes::new),
                    query: Bytes::new(),
                    began_micros,
                    lineage: reply.extensions_mut().remove(),
                };
                let continues = !call.ids.task.is_empty();
                Source::Send(Origin { query, run, sender, webhook, continues, is_stream })
            } else {
                Source::Read(query)
            };
            this.around(reply, &call, source, form, is_stream)
        }))
    }

    fn around(
        &self,
        mut reply: Response,
        call: &CallInfo,
        source: Source,
        form: Piece,
        is_stream: bool,
    ) -> Response {
        let reader = MessageReader::new(reply.status(), reply.headers(), self.reply_budget.clone());
        let reply_parts = (scan_reply(&mut reply, call), reader);
        let recording = Recording::new(self.journal.clone(), source, reply_parts, form, is_stream);
        reply.map(|body| body.wrap(|body| recording.around(body)))
    }

    fn watch_list(self: &Rc<Self>, request: Request, inner: &SharedService) -> ResponseFuture {
        let (this, call) = (self.clone(), request.info().clone());
        let Some(binding) = call.endpoint.binding else { return inner.call(request) };
        let source = Source::List(
            binding,
            Credentials::of(&request, &self.discovery.view().credential_places),
        );
        Box::pin(
            inner
                .call(request)
                .map_ok(move |reply| this.around(reply, &call, source, Piece::default(), false)),
        )
    }

    /// Only what the agent has accepted counts, and only if it cannot have meant another task.
    fn record_webhook(&self, request: Request, inner: &SharedService) -> ResponseFuture {
        let (call, view) = (request.info().clone(), self.discovery.view());
        let (uri, headers) = (request.uri(), request.headers());
        let plain = unpack(&request);
        let strictly = strict::read_call(
            &view.routes.classify(request.method(), uri.path()),
            uri,
            headers,
            &plain.bytes,
        );
        let is_clear = strictly
            .is_ok_and(|it| it.ids.task == call.ids.task && it.operation() == call.operation());
        let mut webhook = read_request(&request, &plain).webhook.filter(|_| is_clear);
        let (journal, scope) =
            (self.journal.clone(), Credentials::of(&request, &view.credential_places).scope);
        Box::pin(inner.call(request).map_ok(move |mut reply| {
            let scan = scan_reply(&mut reply, &call);
            let mut note = move || {
                let is_accepted =
                    scan.borrow().has_ended() && scan.borrow().outcome() != Outcome::Error;
                if let Some(webhook) = webhook.take_if(|_| is_accepted) {
                    journal.add_webhook(call.ids.task.clone().into(), scope.clone(), webhook);
                }
            };
            // A reply with no body has ended already.
            note();
            reply.map(|body| body.observe(move |_| note()))
        }))
    }
}
