//! Compiles the A2A schemas for gRPC reflection and for hashing cards.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::Compiler::new(["proto"])?
        .include_imports(true)
        .open_files(["a2a_v1_0.proto", "a2a_v0_3.proto"])?
        .encode_file_descriptor_set();
    let out = PathBuf::from(env::var("OUT_DIR")?);
    Ok(fs::write(out.join("a2a.descriptors"), descriptors)?)
}
