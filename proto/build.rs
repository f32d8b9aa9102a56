//! Generates the gRPC APIs of the daemon and the journal.

const ONLY_WITH_GRPC: &str = r#"#[cfg(feature = "grpc")]"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=daemon.proto");
    println!("cargo::rerun-if-changed=journal.proto");
    let builder = tonic_prost_build::configure()
        .bytes(".kynomesh.journal.v1")
        .boxed(".kynomesh.journal.v1.Change.key")
        .client_mod_attribute(".", ONLY_WITH_GRPC)
        .server_mod_attribute(".", ONLY_WITH_GRPC);
    Ok(builder.compile_fds(protox::compile(["daemon.proto", "journal.proto"], ["."])?)?)
}
