//! Gives any bytes to the records of tasks, as pieces, requests and errors in each dialect. A task
//! that is written has to be readable.

use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use kynomesh_a2a::{
    Binding, CallInfo, Endpoint, GetTask, Operation,
    card::security::credential_places,
    grpc,
    record::{self, Ending, Piece, PieceKind, Record, Status, View},
    translate::Dialect,
};

const OPERATIONS: [Operation; 6] = [
    Operation::SendMessage,
    Operation::GetTask,
    Operation::ListTasks,
    Operation::CancelTask,
    Operation::CreatePushConfig,
    Operation::DeletePushConfig,
];

/// `choice` picks among the operations, the readers and the kinds of piece.
pub(crate) fn check(choice: u8, bytes: &[u8]) {
    let choice = usize::from(choice);
    for dialect in Dialect::EACH {
        let kind = [PieceKind::Event, PieceKind::Task][choice % 2];
        let piece = Piece { dialect, kind, is_whole: choice & 128 != 0, message: bytes };
        check_piece(piece, Dialect::EACH[choice / 2 % Dialect::EACH.len()]);
        check_call(dialect, OPERATIONS[choice % OPERATIONS.len()], bytes);
    }
    let events = HeaderValue::from_static("text/event-stream");
    record::is_task_not_found(
        StatusCode::OK,
        &HeaderMap::from_iter([(header::CONTENT_TYPE, events)]),
        bytes,
    );
    record::is_task_not_found(StatusCode::NOT_FOUND, &HeaderMap::new(), bytes);
    credential_places(bytes);
    GetTask::from_bytes(bytes).and_then(|it| it.whole_request(b"t"));
}

fn check_piece(piece: Piece, reader: Dialect) {
    let _ = record::read_status(piece);
    let view = View { dialect: reader, history_length: Some(1), include_artifacts: true };
    let record = Record { id: "t", context: "c", pieces: &[piece, piece], ending: None };
    let _ = record.write(view);
    let ending = Some(Ending { reason: "REASON", message: "why", micros: 0 });
    let Ok(mut task) = (Record { ending, ..record }).write(view) else { return };
    if reader.binding() == Binding::JsonRpc {
        task = [br#"{"result":"#, &task[..], b"}"].concat();
    }
    let written = Piece { dialect: reader, kind: PieceKind::Task, is_whole: true, message: &task };
    let status = record::read_status(written).ok().flatten();
    assert_eq!(status, Some(Status { state: Status::FAILED, micros: Some(0) }));
}

fn check_call(dialect: Dialect, operation: Operation, bytes: &[u8]) {
    let endpoint =
        Endpoint { binding: Some(dialect.binding()), version: dialect.version(), operation };
    let call = CallInfo { endpoint, ..CallInfo::default() };
    let uri = Uri::try_from([b"/", bytes].concat()).unwrap_or_default();
    let framed = grpc::frame(bytes);
    let body = if dialect.binding() == Binding::Grpc { &framed } else { bytes };
    record::history_length(&call, &uri, body);
    record::list_filter(&call, &uri, body);
    record::webhook_change(&call, &uri, body);
    record::answer_for_ended(&call, bytes);
}
