//! Compiles the schemas: as descriptors, for gRPC reflection, cards and errors, and as the static
//! tables of `src/translate/schema.rs`, which each translated call is checked against.

use std::{collections::BTreeMap, env, error::Error, fs, path::PathBuf};

use protox::prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, ServiceDescriptor};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    let files = ["a2a_v1_0.proto", "a2a_v0_3.proto", "google/rpc/status.proto"];
    compiler.include_imports(true).open_files(files)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("a2a.descriptors"), compiler.encode_file_descriptor_set())?;
    for (file, service) in [("v1_0.rs", "lf.a2a.v1.A2AService"), ("v0_3.rs", "a2a.v1.A2AService")] {
        let service = compiler.descriptor_pool().get_service_by_name(service);
        fs::write(out.join(file), tables(&service.ok_or("an A2A service is missing")?))?;
    }
    Ok(())
}

/// The Rust code for each message type, by its name.
type Statics = BTreeMap<String, String>;

fn tables(service: &ServiceDescriptor) -> String {
    let (mut statics, mut methods) = (Statics::new(), Vec::new());
    for method in service.methods() {
        let [request, reply] = [method.input(), method.output()].map(|it| add(&it, &mut statics));
        methods.push(format!("({:?}, {request}, {reply})", method.name()));
    }
    let types: String = statics.keys().map(|name| format!("&{},", name.to_uppercase())).collect();
    let (statics, methods) = (statics.into_values().collect::<String>(), methods.join(",\n"));
    let schema = format!("Schema {{ types: &[{types}], methods: &[{methods}] }}");
    format!("{statics}pub(super) static SCHEMA: Schema = {schema};\n")
}

/// Adds a type and those that it holds, and returns a reference to it.
fn add(message: &MessageDescriptor, statics: &mut Statics) -> String {
    let (name, constant) = (message.name(), message.name().to_uppercase());
    // Cards are rare and have maps, so `src/card` converts them with the descriptors.
    let fields = message.fields().filter(|_| name != "AgentCard");
    let fields: String = fields.map(|it| field(&it, statics)).collect();
    let value = format!("MessageType {{ name: {name:?}, fields: &[\n{fields}] }}");
    statics.insert(name.to_owned(), format!("static {constant}: MessageType = {value};\n"));
    format!("&{constant}")
}

fn field(field: &FieldDescriptor, statics: &mut Statics) -> String {
    let kind = match field.kind() {
        Kind::Message(it) if matches!(it.name(), "Struct" | "Timestamp" | "Value") => {
            it.name().to_owned()
        }
        Kind::Message(it) => format!("Message({})", add(&it, statics)),
        Kind::Enum(it) => {
            format!("Enum(&{:?})", it.values().map(|it| it.name().to_owned()).collect::<Vec<_>>())
        }
        Kind::Bool => "Bool".to_owned(),
        Kind::Bytes => "Bytes".to_owned(),
        Kind::Int32 => "Int32".to_owned(),
        Kind::String => "String".to_owned(),
        // The tables then fail to compile, with this name in the error.
        other => format!("Unsupported_{other:?}"),
    };
    let label = match field.containing_oneof() {
        _ if field.is_list() => "Repeated",
        Some(oneof) if !oneof.is_synthetic() => "OneOf",
        _ if field.supports_presence() => "Optional",
        _ => "Implicit",
    };
    let (name, number) = (field.json_name(), field.number());
    format!(
        "Field {{ name: {name:?}, number: {number}, kind: Kind::{kind}, label: Label::{label} }},\n"
    )
}
