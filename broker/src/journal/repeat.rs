//! Gives a repeated send the answer to the first one.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderValue;
use kynomesh_a2a::{
    CallInfo,
    record::{self, PieceKind, answer_for_repeat},
    translate::Dialect,
};
use kynomesh_proto::journal::{self, Piece, Reader, RepeatQuery, first_send::State};
use tokio::time::{Instant, sleep};

use super::{
    link::JournalLink,
    reader::{into_reply, reader},
};
use crate::{
    net::{Fault, Response},
    queries::Credentials,
};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// After this a stream's task is given as it is, so that its caller can follow it. Gateways often end
/// a silent call after a minute.
const STREAM_WAIT: Duration = Duration::from_secs(45);

/// A send whose idempotency key an earlier one has.
#[derive(Clone)]
pub(crate) struct Repeat {
    pub(crate) call: Arc<CallInfo>,
    pub(crate) credentials: Credentials,
    pub(crate) key: Bytes,
    pub(crate) fingerprint: Bytes,
    pub(crate) history_length: Option<i32>,
}

impl Repeat {
    /// Waits for as long as the first one has no answer.
    pub(crate) async fn answer(self, link: &JournalLink) -> Result<Response, Fault> {
        let Self { call, credentials, key, fingerprint, history_length } = self;
        let reader = Some(Reader { history_length, ..reader(link, &call, &credentials) });
        let mut query = RepeatQuery { reader, key, fingerprint, takes_running_task: false };
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            query.takes_running_task = began.elapsed() > STREAM_WAIT;
            let first = link.ask(async |client| client.find_first_send(query.clone()).await).await;
            let first = first.map_err(|_| Fault::KeyNotReserved)?;
            match first.state() {
                State::Running => sleep(pause).await,
                State::NotRun => return Err(Fault::FirstSendNotRun),
                State::OtherMessage => return Err(Fault::KeyReused),
                State::Unknown | State::Answered => {
                    return first
                        .answer
                        .and_then(|it| to_reply(&call, &it))
                        .ok_or(Fault::FirstSendLost);
                }
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn to_reply(call: &CallInfo, answer: &Piece) -> Option<Response> {
    let is_task = answer.kind() == journal::PieceKind::Task;
    let first = record::Piece {
        dialect: *Dialect::EACH.get(answer.dialect as usize)?,
        kind: if is_task { PieceKind::Task } else { PieceKind::Event },
        is_whole: true,
        message: &answer.message,
    };
    let mut reply = into_reply(answer_for_repeat(call, first)?);
    reply.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Some(reply)
}
