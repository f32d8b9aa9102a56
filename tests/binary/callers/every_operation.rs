//! Each operation on each binding in each version, by a task's owner, by another caller and by a
//! stranger, at the task's replica and at its sibling. The agents would show anything to anyone.

use http::Response;
use prost::encoding::bytes::encode;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const TASK: &str = "secret-task";
const CONTEXT: &str = "secret-context";

/// How an operation names what is another's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Names {
    /// The task, by this field number in gRPC of 1.0.
    Task(u32),
    PushedTask(u32),
    /// A field of the message, by its name and its number.
    InMessage(&'static str, u32),
    List,
    Card,
}

/// The names on JSON-RPC in 1.0 and in 0.3, that on gRPC in 0.3, and the REST method and route.
type Row = ([&'static str; 3], &'static str, Names);

#[rustfmt::skip]
fn operations() -> Vec<Row> {
    let mut rows = vec![
        (["GetTask", "tasks/get", "GetTask"], "GET tasks/@", Names::Task(2)),
        (["CancelTask", "tasks/cancel", "CancelTask"], "POST tasks/@:cancel", Names::Task(2)),
        (["SubscribeToTask", "tasks/resubscribe", "TaskSubscription"], "GET tasks/@:subscribe", Names::Task(2)),
        (["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set", "CreateTaskPushNotificationConfig"], "POST tasks/@/pushNotificationConfigs", Names::PushedTask(3)),
        (["GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", "GetTaskPushNotificationConfig"], "GET tasks/@/pushNotificationConfigs/1", Names::PushedTask(2)),
        (["ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list", "ListTaskPushNotificationConfig"], "GET tasks/@/pushNotificationConfigs", Names::PushedTask(1)),
        (["DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete", "DeleteTaskPushNotificationConfig"], "DELETE tasks/@/pushNotificationConfigs/1", Names::PushedTask(2)),
        (["ListTasks", "tasks/list", "ListTasks"], "GET tasks", Names::List),
        (["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", "GetAgentCard"], "GET extendedAgentCard", Names::Card),
    ];
    for (field, number) in [("taskId", 3), ("contextId", 2), ("referenceTaskIds", 8)] {
        let names = Names::InMessage(field, number);
        rows.push((["SendMessage", "message/send", "SendMessage"], "POST message:send", names));
        rows.push((["SendStreamingMessage", "message/stream", "SendStreamingMessage"], "POST message:stream", names));
    }
    rows
}

fn field(number: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(number, &value.as_ref().to_vec(), &mut bytes);
    bytes
}

fn request(
    broker: &Broker,
    (methods, route, names): Row,
    binding: Binding,
    is_old: bool,
    id: &str,
) -> RequestBuilder {
    let params = match names {
        Names::InMessage(name @ "referenceTaskIds", _) => json!({"message": {name: [id]}}),
        Names::InMessage(name, _) => json!({"message": {name: id}}),
        Names::PushedTask(_) if !is_old || methods[1].ends_with("set") => json!({"taskId": id}),
        Names::Task(_) | Names::PushedTask(_) => json!({"id": id}),
        Names::List | Names::Card => json!({}),
    };
    match binding {
        Binding::JsonRpc => {
            let method = methods[usize::from(is_old)];
            broker.post("/rpc").json(
                &json!({"jsonrpc": "2.0", "id": "call-7", "method": method, "params": params}),
            )
        }
        Binding::Rest => {
            let (verb, route) = route.split_once(' ').unwrap();
            let route = if is_old {
                format!("v1/{}", route.replace("extendedAgentCard", "card"))
            } else {
                route.into()
            };
            let request =
                broker.request(verb.parse().unwrap(), &format!("/rest/{}", route.replace('@', id)));
            if verb == Method::POST { request.json(&params) } else { request }
        }
        Binding::Grpc => {
            let message = match names {
                Names::InMessage(_, number) => field(if is_old { 1 } else { 2 }, field(number, id)),
                Names::Task(_) | Names::PushedTask(_) if is_old => field(1, format!("tasks/{id}")),
                Names::Task(number) | Names::PushedTask(number) => field(number, id),
                Names::List | Names::Card => Vec::new(),
            };
            let path = if is_old {
                format!("/a2a.v1.A2AService/{}", methods[2])
            } else {
                format!("/lf.a2a.v1.A2AService/{}", methods[0])
            };
            broker.grpc(&path).body(grpc_frame(&message))
        }
    }
}

fn task() -> Value {
    json!({"id": TASK, "contextId": CONTEXT, "status": {"state": "TASK_STATE_COMPLETED"}})
}

/// The first agent has the task, and lists it on the second of two pages.
async fn reveal(agent: usize, mut exchange: Exchange, names: Names, binding: Binding) {
    let asked = [exchange.request.uri().to_string().into(), exchange.body().await].concat();
    let is_last = agent == 1 || String::from_utf8_lossy(&asked).contains("secret-token");
    let (has_task, token) = (agent == 0 && is_last, if is_last { "" } else { "secret-token" });
    if binding == Binding::Grpc {
        let task = field(1, [field(1, TASK), field(2, CONTEXT), field(3, [8, 3])].concat());
        let message = match names {
            Names::List => {
                [if has_task { task } else { Vec::new() }, field(2, token), vec![4 << 3, 77]]
                    .concat()
            }
            Names::Card => Vec::new(),
            _ => task,
        };
        let stream = exchange.stream();
        stream.send(grpc_frame(&message)).await;
        return stream.end_with(&[("grpc-status", "0"), ("x-total", "secret-77")]).await;
    }
    let result = match names {
        Names::List => {
            json!({"tasks": Vec::from_iter(has_task.then(task)), "nextPageToken": token, "totalSize": 77})
        }
        Names::Card => json!({}),
        _ => json!({"task": task()}),
    };
    let body = if binding == Binding::JsonRpc { json!({"result": result}) } else { result };
    exchange.answer(Response::builder().header("x-total", "secret-77"), body.to_string());
}

/// Returns the answer, and the agents that the request has reached.
async fn ask(
    group: &mut Group,
    request: RequestBuilder,
    name: &str,
    names: Names,
    binding: Binding,
) -> (Answer, Vec<usize>) {
    let (mut answering, mut agents) = (Box::pin(start(request).answer()), Vec::new());
    loop {
        tokio::select! {
            answer = &mut answering => return (answer, agents),
            (agent, exchange) = group.next() => {
                let headers = exchange.request.headers();
                assert_eq!((headers["x-kynomesh-caller"].to_str().unwrap(), headers.get("x-api-key")), (name, None));
                agents.push(agent);
                reveal(agent, exchange, names, binding).await;
            }
        }
    }
}

/// The count and the page token of a list.
fn total_and_token(answer: &Answer, binding: Binding) -> (i64, String) {
    if binding == Binding::Grpc {
        let page: a2a_pb::proto::ListTasksResponse =
            prost::Message::decode(&answer.body[5..]).unwrap();
        return (page.total_size.into(), page.next_page_token);
    }
    let json = answer.json();
    let page = json.get("result").unwrap_or(&json);
    (page["totalSize"].as_i64().unwrap(), page["nextPageToken"].as_str().unwrap().to_owned())
}

async fn check_cell(group: &mut Group, broker: usize, row: Row, binding: Binding, is_old: bool) {
    let (names, cell) =
        (row.2, format!("{row:?} on {binding:?}, old: {is_old}, at broker {broker}"));
    let is_context = matches!(names, Names::InMessage("contextId", _));
    let id = if is_context { CONTEXT } else { TASK };
    let mut call = async |key: &str, name, id| {
        let request = request(&group.brokers[broker], row, binding, is_old, id)
            .header("x-kynomesh-caller", "key:alice");
        let request = if key.is_empty() { request } else { request.header("x-api-key", key) };
        ask(group, request, name, names, binding).await
    };
    let says_secret = |answer: &Answer| String::from_utf8_lossy(&answer.body).contains("secret");

    let (stranger, agents) = call("", "", id).await;
    match binding {
        Binding::Grpc => stranger.assert_grpc_error(Code::Unauthenticated, "UNAUTHENTICATED"),
        _ => assert_eq!(stranger.status, 401, "{cell}"),
    }
    assert!(agents.is_empty() && stranger.headers.contains_key("www-authenticate"), "{cell}");

    let (other, agents) = call(BOB, "key:bob", id).await;
    if names != Names::Card {
        assert!(!says_secret(&other), "{cell}: {other:?}");
        assert!(!format!("{:?}", other.headers).contains("secret"), "{cell}: {other:?}");
    }
    match names {
        Names::Card => assert!(other.is_ok(), "{cell}"),
        Names::List => assert_eq!(total_and_token(&other, binding), (0, String::new()), "{cell}"),
        _ => {
            let reason = if is_context { "CONTEXT_UNAVAILABLE" } else { "TASK_NOT_FOUND" };
            let status =
                tonic::Status::from_header_map(&other.headers).map(|it| it.details().to_vec());
            let said = String::from_utf8_lossy(status.as_ref().unwrap_or(&other.body)).into_owned();
            assert!(agents.is_empty() && said.contains(reason), "{cell}: {other:?}");
            if !is_context {
                let (unknown, _) = call(BOB, "key:bob", "nobodys").await;
                let parts = |it: &Answer| {
                    (it.status, it.body.clone(), it.headers.get("grpc-status-details-bin").cloned())
                };
                assert_eq!(parts(&other), parts(&unknown), "{cell}");
            }
        }
    }

    let (owner, agents) = call(ALICE, "key:alice", id).await;
    assert!(owner.is_ok(), "{cell}: {owner:?}");
    // 0.3 does not say what `tasks/list` answers, so there a broker lists only its own replica.
    let is_elsewhere =
        names == Names::List && (binding, is_old, broker) == (Binding::JsonRpc, true, 1);
    if names != Names::Card && !is_elsewhere {
        assert!(agents.contains(&0) && says_secret(&owner), "{cell}: {owner:?}");
        assert!(names != Names::List || total_and_token(&owner, binding).0 == 1, "{cell}");
    }
}

#[tokio::test]
async fn only_its_owner_gets_anything_of_a_task() {
    let keys = Keys::new();
    let mut group = Group::with(2, json!({}), &keys.variable()).await;
    let send = start(group.send(0, json!({})).header("x-api-key", ALICE));
    answer(group.agents[0].next().await, &json!({"task": task()})).await;
    assert!(send.answer().await.is_ok());
    for row in operations() {
        for binding in Binding::ALL {
            for (is_old, broker) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
                check_cell(&mut group, broker, row, binding, is_old).await;
            }
        }
    }
}
