//! `ListTasks` as each binding writes it. Tasks pass as they are.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header;
use prost::{Message, encoding};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use url::form_urlencoded;

use super::merge::{Listed, Page};
use crate::{
    call::Call,
    classify::Transport,
    limits::{READ_AHEAD_BYTES, ROUTED_BYTES},
    scan::{field, frame_message, unframe},
};

const TOKEN: [&str; 2] = ["pageToken", "page_token"];
const SIZE: [&str; 2] = ["pageSize", "page_size"];
/// Their numbers in `ListTasksRequest`.
const SIZE_FIELD: u32 = 4;
const TOKEN_FIELD: u32 = 5;

#[derive(Message)]
struct GrpcPage {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    tasks: Vec<Bytes>,
    #[prost(string, tag = "2")]
    next_page_token: String,
    #[prost(uint64, tag = "3")]
    page_size: u64,
    #[prost(uint64, tag = "4")]
    total_size: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonPage<'a> {
    #[serde(borrow)]
    tasks: Vec<&'a RawValue>,
    #[serde(alias = "next_page_token")]
    next_page_token: Option<String>,
    #[serde(skip_deserializing)]
    page_size: u64,
    #[serde(alias = "total_size")]
    total_size: u64,
}

#[derive(Deserialize)]
struct JsonResult<'a> {
    #[serde(borrow)]
    result: JsonPage<'a>,
}

/// The page token, and the page size if there is one.
pub(super) fn asked(call: &Call) -> (String, Option<usize>) {
    let (token, size) = match call.class.transport {
        Transport::Grpc => {
            let request = unframe(call.body.held(), READ_AHEAD_BYTES);
            let size = encoding::decode_varint(&mut field(&request, SIZE_FIELD)).unwrap_or(0);
            (String::from_utf8_lossy(field(&request, TOKEN_FIELD)).into_owned(), size.to_string())
        }
        Transport::Rest => {
            let value = |names: [&str; 2]| {
                query(call)
                    .find(|(name, _)| names.contains(&&**name))
                    .unwrap_or_default()
                    .1
                    .into_owned()
            };
            (value(TOKEN), value(SIZE))
        }
        _ => {
            let request: Value = serde_json::from_slice(call.body.held()).unwrap_or_default();
            let value = |names: [&str; 2]| match names
                .iter()
                .find_map(|name| request["params"].get(name))
            {
                Some(Value::String(text)) => text.clone(),
                Some(Value::Number(number)) => number.to_string(),
                _ => String::new(),
            };
            (value(TOKEN), value(SIZE))
        }
    };
    (token, size.parse().ok().filter(|size| *size > 0))
}

/// The same call, for another page.
pub(super) fn with_token(call: &Call, token: &str) -> Option<Box<Call>> {
    let mut copy = match call.class.transport {
        Transport::Grpc => {
            // The last of a field wins.
            let mut request = unframe(call.body.held(), READ_AHEAD_BYTES).into_owned();
            encoding::string::encode(TOKEN_FIELD, &token.to_owned(), &mut request);
            call.with_body(frame_message(&request))
        }
        Transport::Rest => {
            let mut pairs = form_urlencoded::Serializer::new(String::new());
            pairs.extend_pairs(query(call).filter(|(name, _)| !TOKEN.contains(&&**name)));
            pairs.extend_pairs([(TOKEN[0], token)].into_iter().filter(|_| !token.is_empty()));
            let mut copy = call.with_body(call.body.held().clone());
            copy.set_path(format!("{}?{}", call.head.uri.path(), pairs.finish()).try_into().ok()?);
            copy
        }
        _ => {
            let mut request: Value = serde_json::from_slice(call.body.held()).ok()?;
            if let Some(params) = request.get_mut("params").and_then(Value::as_object_mut) {
                params.retain(|name, _| !TOKEN.contains(&name.as_str()));
                params.extend((!token.is_empty()).then(|| (TOKEN[0].to_owned(), token.into())));
            }
            call.with_body(request.to_string().into())
        }
    };
    for name in [header::CONTENT_LENGTH, header::ACCEPT_ENCODING] {
        copy.head.headers.remove(name);
    }
    Some(copy)
}

fn query(call: &Call) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(call.head.uri.query().unwrap_or_default().as_bytes())
}

/// Nothing, if the body is no page: an error, say.
pub(super) fn read(transport: Transport, body: &[u8]) -> Option<Page> {
    let page: JsonPage = match transport {
        Transport::Grpc if body.is_empty() => return None,
        Transport::Grpc => {
            let page = GrpcPage::decode(&*unframe(body, ROUTED_BYTES)).ok()?;
            let tasks = page.tasks.into_iter().map(grpc_task).collect();
            return Some(Page { tasks, next_token: page.next_page_token, total: page.total_size });
        }
        Transport::Rest => serde_json::from_slice(body).ok()?,
        _ => serde_json::from_slice::<JsonResult>(body).ok()?.result,
    };
    let tasks = page.tasks.into_iter().map(json_task).collect::<Option<_>>()?;
    Some(Page {
        tasks,
        next_token: page.next_page_token.unwrap_or_default(),
        total: page.total_size,
    })
}

fn grpc_task(bytes: Bytes) -> Listed {
    let time = field(field(&bytes, 3), 3);
    let [seconds, nanos] =
        [1, 2].map(|number| encoding::decode_varint(&mut field(time, number)).unwrap_or(0));
    let updated = SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos)));
    Listed { id: String::from_utf8_lossy(field(&bytes, 1)).into_owned(), updated, bytes }
}

fn json_task(raw: &RawValue) -> Option<Listed> {
    let task: Value = serde_json::from_str(raw.get()).ok()?;
    let updated = task["status"]["timestamp"]
        .as_str()
        .and_then(|time| humantime::parse_rfc3339_weak(time).ok());
    Some(Listed {
        id: task["id"].as_str()?.to_owned(),
        updated,
        bytes: raw.get().to_owned().into(),
    })
}

pub(super) fn write(call: &Call, Page { tasks, next_token, total }: Page) -> Bytes {
    let page_size = asked(call).1.unwrap_or(tasks.len()) as u64;
    if call.class.transport == Transport::Grpc {
        let tasks = tasks.into_iter().map(|task| task.bytes).collect();
        return frame_message(
            &GrpcPage { tasks, next_page_token: next_token, page_size, total_size: total }
                .encode_to_vec(),
        );
    }
    let raw = tasks.iter().filter_map(|task| serde_json::from_slice(&task.bytes).ok()).collect();
    let page =
        JsonPage { tasks: raw, next_page_token: Some(next_token), page_size, total_size: total };
    let page = serde_json::to_string(&page).unwrap_or_default();
    match call.body.envelope() {
        Some(envelope) => envelope.borrow().answer("result", page).into(),
        None => page.into(),
    }
}
