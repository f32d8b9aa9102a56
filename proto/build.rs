//! Generates the daemon's gRPC API.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=daemon.proto");
    Ok(tonic_prost_build::compile_fds(protox::compile(["daemon.proto"], ["."])?)?)
}
