//! The calls and fields of `proto/daemon.proto`, by which brokers and daemons of two releases talk.

use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MethodDescriptor};

use super::record;

fn field_fact(field: FieldDescriptor) -> String {
    let kind = match field.kind() {
        Kind::Message(message) => message.full_name().to_owned(),
        Kind::Enum(choices) => choices.full_name().to_owned(),
        scalar => format!("{scalar:?}"),
    };
    let repeated = if field.is_list() || field.is_map() { "repeated " } else { "" };
    let oneof = field.containing_oneof().map(|it| format!(" in oneof {}", it.name()));
    let (name, number) = (field.full_name(), field.number());
    format!("{name} = {number} {repeated}{kind}{}", oneof.unwrap_or_default())
}

fn method_fact(method: MethodDescriptor) -> String {
    let [input, output] = [
        (method.is_client_streaming(), method.input()),
        (method.is_server_streaming(), method.output()),
    ]
    .map(|(streams, it)| format!("{}{}", if streams { "stream " } else { "" }, it.name()));
    format!("{}({input}) returns ({output})", method.full_name())
}

#[test]
fn the_daemons_api_keeps_its_calls_and_its_field_numbers() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/proto");
    let files = protox::compile(["daemon.proto"], [folder]).unwrap();
    let pool = DescriptorPool::from_file_descriptor_set(files).unwrap();
    let mut facts = Vec::new();
    for message in pool.all_messages() {
        facts.extend(message.fields().map(field_fact));
    }
    for service in pool.services() {
        facts.extend(service.methods().map(method_fact));
    }
    record::assert_kept("protobuf.txt", facts);
}
