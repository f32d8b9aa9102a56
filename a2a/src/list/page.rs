//! `ListTasks` as each binding writes it. Tasks pass as they are.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::uri::PathAndQuery;
use prost::{Message, encoding};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use url::form_urlencoded;

use super::cursor::{ListedTask, Page};
use crate::{
    call_info::CallInfo,
    grpc::{frame, unframe},
    operations::Binding,
    protobuf::{field, varint},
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

/// Protobuf's JSON lets any field be absent or `null`, and lets a number be a string.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonPage<'a> {
    #[serde(borrow)]
    tasks: Option<Vec<&'a RawValue>>,
    #[serde(alias = "next_page_token")]
    next_page_token: Option<String>,
    #[serde(skip_deserializing)]
    page_size: u64,
    #[serde(alias = "total_size")]
    total_size: Value,
}

/// What decides a task's place in a list.
#[derive(Deserialize)]
struct JsonTask {
    id: String,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
struct JsonResult<'a> {
    #[serde(borrow)]
    result: JsonPage<'a>,
}

/// A caller's `ListTasks` request.
pub struct ListRequest<'a> {
    call: &'a CallInfo,
    binding: Binding,
    target: &'a PathAndQuery,
    body: &'a Bytes,
    /// Its page token, or empty.
    pub token: String,
    /// Its page size, if it has one.
    pub size: Option<usize>,
}

impl<'a> ListRequest<'a> {
    /// Takes the path with the query, and the whole body, uncompressed.
    pub fn read(call: &'a CallInfo, target: &'a PathAndQuery, body: &'a Bytes) -> Option<Self> {
        let binding = call.endpoint.binding?;
        let [token, size] = match binding {
            Binding::Grpc => {
                let request = unframe(body);
                let token = String::from_utf8_lossy(field(request, TOKEN_FIELD)).into_owned();
                [token, varint(request, SIZE_FIELD).to_string()]
            }
            Binding::Rest => [TOKEN, SIZE].map(|names| {
                let pair = query(target).find(|(name, _)| names.contains(&&**name));
                pair.unwrap_or_default().1.into_owned()
            }),
            Binding::JsonRpc => {
                let request: Value = serde_json::from_slice(body).unwrap_or_default();
                [TOKEN, SIZE].map(|names| {
                    match names.iter().find_map(|it| request["params"].get(it)) {
                        Some(Value::String(text)) => text.clone(),
                        Some(Value::Number(number)) => number.to_string(),
                        _ => String::new(),
                    }
                })
            }
        };
        let size = size.parse().ok().filter(|size| *size > 0);
        Some(Self { call, binding, target, body, token, size })
    }

    /// The binding on which it came.
    pub fn binding(&self) -> Binding {
        self.binding
    }

    /// The path with the query, and the body, of the same request for another page. Without a
    /// `size`, the caller's stands.
    pub fn for_page(&self, token: &str, size: Option<i32>) -> Option<(PathAndQuery, Bytes)> {
        let is_replaced =
            |name: &str| TOKEN.contains(&name) || size.is_some() && SIZE.contains(&name);
        let pair = (!token.is_empty()).then_some((TOKEN[0], token));
        let (mut target, mut body) = (self.target.clone(), self.body.clone());
        match self.binding {
            Binding::Grpc => {
                // In protobuf the last value of a field wins.
                let mut request = unframe(self.body).to_vec();
                encoding::string::encode(TOKEN_FIELD, &token.to_owned(), &mut request);
                size.inspect(|size| encoding::int32::encode(SIZE_FIELD, size, &mut request));
                body = frame(&request);
            }
            Binding::Rest => {
                let mut pairs = form_urlencoded::Serializer::new(String::new());
                pairs.extend_pairs(query(self.target).filter(|(name, _)| !is_replaced(name)));
                pairs.extend_pairs(pair).extend_pairs(size.map(|it| (SIZE[0], it.to_string())));
                target = format!("{}?{}", self.target.path(), pairs.finish()).try_into().ok()?;
            }
            Binding::JsonRpc => {
                let mut request: Value = serde_json::from_slice(self.body).ok()?;
                let params = request.as_object_mut()?.entry("params").or_insert(Value::Null);
                if params.is_null() {
                    *params = Value::Object(Default::default());
                }
                if let Some(params) = params.as_object_mut() {
                    params.retain(|name, _| !is_replaced(name));
                    params.extend(pair.map(|(name, token)| (name.to_owned(), token.into())));
                    params.extend(size.map(|size| (SIZE[0].to_owned(), size.into())));
                }
                body = request.to_string().into();
            }
        }
        Some((target, body))
    }

    /// The body of the reply that gives this caller `page`.
    pub fn reply(&self, Page { tasks, next_token, total }: Page) -> Bytes {
        let page_size = self.size.unwrap_or(tasks.len()) as u64;
        if self.binding == Binding::Grpc {
            let tasks = tasks.into_iter().map(|task| task.bytes).collect();
            let page =
                GrpcPage { tasks, next_page_token: next_token, page_size, total_size: total };
            return frame(&page.encode_to_vec());
        }
        let tasks = Some(
            tasks.iter().filter_map(|task| serde_json::from_slice(&task.bytes).ok()).collect(),
        );
        let page = JsonPage {
            tasks,
            next_page_token: Some(next_token),
            page_size,
            total_size: total.into(),
        };
        let page = serde_json::to_string(&page).unwrap_or_default();
        match self.binding {
            Binding::JsonRpc => self.call.jsonrpc_response("result", page).into(),
            _ => page.into(),
        }
    }
}

fn query(target: &PathAndQuery) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(target.query().unwrap_or_default().as_bytes())
}

/// The page in an uncompressed reply to `ListTasks`. An error has none.
pub fn read_page(binding: Binding, body: &[u8]) -> Option<Page> {
    let page: JsonPage = match binding {
        Binding::Grpc if body.first() != Some(&0) => return None,
        Binding::Grpc => {
            let page = GrpcPage::decode(unframe(body)).ok()?;
            let tasks = page.tasks.into_iter().map(grpc_task).collect();
            return Some(Page { tasks, next_token: page.next_page_token, total: page.total_size });
        }
        Binding::Rest => serde_json::from_slice(body).ok()?,
        Binding::JsonRpc => serde_json::from_slice::<JsonResult>(body).ok()?.result,
    };
    let tasks = page.tasks.into_iter().flatten().map(json_task).collect::<Option<_>>()?;
    let total = page.total_size.as_u64().or_else(|| page.total_size.as_str()?.parse().ok());
    Some(Page {
        tasks,
        next_token: page.next_page_token.unwrap_or_default(),
        total: total.unwrap_or_default(),
    })
}

impl Page {
    /// A page of tasks that are written as in [`Self::tasks`]. Returns nothing if one is no task.
    pub fn of_tasks(
        binding: Binding,
        tasks: Vec<Bytes>,
        next_token: String,
        total: u64,
    ) -> Option<Self> {
        let read = |task: Bytes| match binding {
            Binding::Grpc => Some(grpc_task(task)).filter(|it| !it.id.is_empty()),
            _ => json_task(serde_json::from_slice(&task).ok()?),
        };
        Some(Self { tasks: tasks.into_iter().map(read).collect::<Option<_>>()?, next_token, total })
    }
}

fn grpc_task(bytes: Bytes) -> ListedTask {
    let (status, timestamp) = (3, 3);
    let time = field(field(&bytes, status), timestamp);
    let [seconds, nanos] = [1, 2].map(|number| varint(time, number));
    let updated = SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos)));
    ListedTask { id: String::from_utf8_lossy(field(&bytes, 1)).into_owned(), updated, bytes }
}

/// Go writes the server's own offset from UTC. A time with no offset is taken to be in UTC.
fn parse_timestamp(text: &str) -> Option<SystemTime> {
    let with_offset = text.parse::<jiff::Timestamp>().map(SystemTime::from);
    with_offset.ok().or_else(|| humantime::parse_rfc3339_weak(text).ok())
}

fn json_task(raw: &RawValue) -> Option<ListedTask> {
    let JsonTask { id, status } = serde_json::from_str(raw.get()).ok()?;
    let updated = status["timestamp"].as_str().and_then(parse_timestamp);
    Some(ListedTask { id, updated, bytes: raw.get().to_owned().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_read_however_an_sdk_writes_it() {
        for (page, total) in [
            (r#"{"tasks":null,"totalSize":0,"pageSize":50,"nextPageToken":""}"#, 0),
            (r#"{"tasks":[],"nextPageToken":null,"totalSize":null}"#, 0),
            (r#"{"total_size":"3"}"#, 3),
            ("{}", 0),
        ] {
            let read =
                read_page(Binding::Rest, page.as_bytes()).map(|it| (it.tasks.len(), it.total));
            assert_eq!(read, Some((0, total)), "{page}");
        }
        assert!(read_page(Binding::JsonRpc, br#"{"error":{"code":-32601}}"#).is_none());
    }

    #[test]
    fn a_page_of_given_tasks_loses_those_that_another_has() {
        for binding in [Binding::Rest, Binding::Grpc] {
            let task = |id: char| match binding {
                Binding::Grpc => Bytes::from(format!("\x0a\x01{id}")),
                _ => Bytes::from(format!(r#"{{"id":"{id}"}}"#)),
            };
            let page = |ids: &str| {
                Page::of_tasks(binding, ids.chars().map(task).collect(), "n".into(), 7).unwrap()
            };
            let mut ours = page("abc");
            ours.remove_tasks_of(&page("bcd"));
            assert_eq!((ours.has_task(b"a"), ours.has_task(b"b"), ours.total()), (true, false, 5));
            assert!(Page::of_tasks(binding, vec!["{}".into()], String::new(), 1).is_none());
        }
    }

    #[test]
    fn a_timestamp_may_have_any_offset_or_none() {
        let expected = SystemTime::UNIX_EPOCH + Duration::from_millis(1500);
        for time in ["00:00:01.5Z", "00:00:01.500000+00:00", "02:00:01.5+02:00", "00:00:01.5"] {
            assert_eq!(parse_timestamp(&format!("1970-01-01T{time}")), Some(expected), "{time}");
        }
    }
}
