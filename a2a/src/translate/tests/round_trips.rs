//! Any message of the schema survives each codec, or is refused by the name of a field that it has.

use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Map;

use super::*;
use crate::{
    Version,
    client::decode_grpc,
    operations::TABLE,
    translate::schema::{Field, Kind, Label, MessageType, types_of},
};

/// All that a dialect may refuse of what is generated here.
fn refusals(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        JsonRpc | Rest0_3 | Grpc0_3 => &[],
        Rest => &["would change the route"],
        Grpc => &["beyond 2^53"],
        JsonRpc0_3 => {
            &["tenant does", "pageSize does", "pageToken does", "PageToken does", "taskId does"]
        }
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        9 => Just(Value::Null),
        9 => any::<bool>().prop_map(Value::from),
        9 => (-1_i64 << 53..=1 << 53).prop_map(Value::from),
        9 => any::<f64>().prop_filter("a fraction", |it| it.fract().abs() > 0.0).prop_map(Value::from),
        9 => ".{0,6}".prop_map(Value::from),
        1 => (1_u64 << 54..).prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object_of(inner)]
    })
}

fn object_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    btree_map(".{0,4}", values, 1..3)
        .prop_map(|members| Value::Object(members.into_iter().collect()))
}

/// It is never a default, since that would come back as absent.
fn any_value(kind: Kind) -> BoxedStrategy<Value> {
    match kind {
        Kind::Bool => Just(Value::Bool(true)).boxed(),
        Kind::Int32 => {
            any::<i32>().prop_filter("not 0", |it| *it != 0).prop_map(Value::from).boxed()
        }
        Kind::String => prop_oneof![4 => "[a-z%:?# +&=é]{1,6}", 1 => "(?s).{1,200}"]
            .prop_map(Value::from)
            .boxed(),
        Kind::Bytes => {
            vec(any::<u8>(), 0..200).prop_map(|it| BASE64_STANDARD.encode(it).into()).boxed()
        }
        Kind::Enum(names) => select(&names[1..]).prop_map(Value::from).boxed(),
        Kind::Timestamp => (-9_000_000_000_i64..9_000_000_000, 100_000_000..999_999_999)
            .prop_map(|(seconds, nanos)| {
                jiff::Timestamp::new(seconds, nanos | 1).unwrap().to_string().into()
            })
            .boxed(),
        Kind::Struct => object_of(any_json()).boxed(),
        Kind::Value => any_json().boxed(),
        Kind::Message(message_type) => any_message(message_type),
    }
}

/// One version or the other requires these, and would add them.
fn is_required(message_type: &MessageType, field: &Field) -> bool {
    let always = [
        "id",
        "taskId",
        "contextId",
        "messageId",
        "artifactId",
        "role",
        "parts",
        "url",
        "status",
        "state",
        "artifact",
        "configuration",
        "tasks",
        "totalSize",
    ];
    match (message_type.name, field.name) {
        ("ListTasksResponse", _) | ("SendMessageRequest", "message") => true,
        (_, name) => always.contains(&name),
    }
}

fn any_message(message_type: &'static MessageType) -> BoxedStrategy<Value> {
    let field = |field: &'static Field| {
        let value = match field.label {
            Label::Repeated => vec(any_value(field.kind), 1..3).prop_map(Value::from).boxed(),
            _ => any_value(field.kind),
        };
        let is_rare = ["tenant", "taskPushNotificationConfig"].contains(&field.name);
        let is_set = field.label == Label::OneOf || is_required(message_type, field);
        let chance = proptest::bool::weighted(if is_rare { 0.2 } else { 0.5 });
        (value, chance.prop_map(move |by_chance| is_set || by_chance))
    };
    let choices: Vec<_> = message_type.one_of().chain([""]).collect();
    let chosen = select(choices[..(choices.len() - 1).max(1)].to_vec());
    let fields: Vec<_> = message_type.fields.iter().map(field).collect();
    let join = move |(values, chosen): (Vec<(Value, bool)>, &str)| {
        let all = message_type.fields.iter().zip(values);
        let set = all.filter(|(field, (_, is_set))| {
            *is_set && (field.label != Label::OneOf || field.name == chosen)
        });
        Value::Object(
            set.map(|(field, (value, _))| (field.name.to_owned(), value)).collect::<Map<_, _>>(),
        )
    };
    (fields, chosen).prop_map(join).boxed()
}

/// Checks `there_and_back` for each operation and dialect, and that most values are not refused.
fn check(
    message_type: impl Fn(Operation) -> &'static MessageType,
    there_and_back: impl Fn(Operation, &mut Value, Dialect) -> Result<Value, CallError>,
) {
    const CASES: u32 = 48;
    let operations = TABLE.iter().map(|row| row.operation);
    for operation in operations.filter(|it| message_type(*it).name != "AgentCard") {
        let config = Config {
            cases: CASES,
            rng_seed: RngSeed::Fixed(16),
            failure_persistence: None,
            ..Config::default()
        };
        let has = |dialect: &Dialect| (operation, *dialect) != (Operation::ListTasks, JsonRpc0_3);
        let survivors = std::cell::RefCell::new([0; 4]);
        let test = |written: Value| {
            for dialect in Dialect::ALL.into_iter().filter(has) {
                let mut expected = written.clone();
                match there_and_back(operation, &mut expected, dialect) {
                    Ok(back) => {
                        prop_assert_eq!(back, expected, "{:?} on {:?}", operation, dialect);
                        survivors.borrow_mut()[dialect as usize] += 1;
                    }
                    Err(CallError { message, .. }) => {
                        let mut fields = written.as_object().unwrap().keys();
                        let names_a_field = fields.any(|it| message.contains(&format!(": {it}")));
                        prop_assert!(
                            names_a_field
                                && refusals(dialect).iter().any(|it| message.contains(it)),
                            "{:?}: {}",
                            dialect,
                            message
                        );
                    }
                }
            }
            Ok(())
        };
        TestRunner::new(config).run(&any_message(message_type(operation)), test).unwrap();
        let survivors = survivors.take();
        let has_enough = |it: Dialect| survivors[it as usize] > CASES / 10;
        assert!(
            Dialect::ALL.into_iter().filter(has).all(has_enough),
            "{operation:?}: {survivors:?}"
        );
    }
}

#[test]
fn any_request_survives_each_codec_or_is_refused_by_name() {
    check(
        |operation| types_of(operation, Version::V1_0).unwrap().0,
        |operation, params, dialect| {
            let there = send(&jsonrpc(operation.name().unwrap(), &*params), dialect);
            let has_webhook = operation == Operation::CreatePushConfig
                || params["configuration"].get("taskPushNotificationConfig").is_some();
            if dialect == JsonRpc0_3 && has_webhook {
                assert!(there.is_err_and(|it| it.message.contains("would call the webhook")));
                return Ok(params.clone());
            }
            let there = there?;
            Ok(params_of(&send(&there, JsonRpc).unwrap()))
        },
    );
}

#[test]
fn any_reply_survives_each_codec_or_is_refused_by_name() {
    check(
        |operation| types_of(operation, Version::V1_0).unwrap().1,
        |operation, written, dialect| {
            let there = reply(operation, &result(&written), JsonRpc, dialect)?;
            if dialect == Grpc {
                let by_another_library = decode_grpc(operation, Version::V1_0, &there).unwrap();
                assert_eq!(by_another_library, *written);
            } else if dialect == JsonRpc0_3 && operation.is_about_push_config() {
                without_tenants(written);
            }
            Ok(parse(&reply(operation, &there, dialect, JsonRpc).unwrap())["result"].take())
        },
    );
}

#[test]
fn any_task_or_event_survives_each_dialect_of_a_record() {
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..Config::default()
    };
    for operation in [Operation::GetTask, Operation::SendMessage, Operation::SendStreamingMessage] {
        let message_type = types_of(operation, Version::V1_0).unwrap().1;
        let convert = |message: &[u8], from: Dialect, to| {
            let written = match from.binding() {
                Binding::Grpc => model::Value::Bytes(message.into()),
                _ => model::Value::json(serde_json::from_slice(message).unwrap()),
            };
            let read = codec::read(written, message_type.name, from).unwrap();
            codec::write(read, message_type.name, to).unwrap()
        };
        let test = |written: Value| {
            for dialect in Dialect::EACH {
                let there = convert(written.to_string().as_bytes(), Rest, dialect);
                let [mut back, mut expected] =
                    [parse(&convert(&there, dialect, Rest)), written.clone()];
                [&mut back, &mut expected].into_iter().for_each(|it| as_kept_by(dialect, it));
                prop_assert_eq!(back, expected, "{:?}", dialect);
                if dialect == Grpc0_3 {
                    let mut by_another_library =
                        decode_grpc(operation, Version::V0_3, &there).unwrap();
                    let mut json = parse(&convert(&there, dialect, Rest0_3));
                    [&mut json, &mut by_another_library]
                        .into_iter()
                        .for_each(|it| as_kept_by(dialect, it));
                    prop_assert_eq!(json, by_another_library);
                }
            }
            Ok(())
        };
        TestRunner::new(config.clone()).run(&any_message(message_type), test).unwrap();
    }
}

/// gRPC has only doubles, and the protobuf of 0.3 has no referenced tasks.
fn as_kept_by(dialect: Dialect, json: &mut Value) {
    match json {
        Value::Number(number) if dialect.binding() == Binding::Grpc => {
            *json = number.as_f64().into()
        }
        Value::Array(items) => items.iter_mut().for_each(|it| as_kept_by(dialect, it)),
        Value::Object(members) => {
            if matches!(dialect, Rest0_3 | Grpc0_3) {
                members.remove("referenceTaskIds");
            }
            members.values_mut().for_each(|it| as_kept_by(dialect, it));
        }
        _ => {}
    }
}

/// The tenant in a reply repeats the one that was added for a caller of 0.3.
fn without_tenants(reply: &mut Value) {
    reply.as_object_mut().unwrap().remove("tenant");
    if let Some(configs) = reply.get_mut("configs") {
        configs.as_array_mut().unwrap().iter_mut().for_each(without_tenants);
    }
}
