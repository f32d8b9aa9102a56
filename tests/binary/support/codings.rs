//! Compresses bodies and gRPC messages, with `gzip` or `deflate`.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};

use super::grpc_frame;

pub(crate) fn pack(coding: &str, plain: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder: Box<dyn Write> = match coding {
        "gzip" => Box::new(GzEncoder::new(&mut packed, Compression::fast())),
        _ => Box::new(ZlibEncoder::new(&mut packed, Compression::fast())),
    };
    encoder.write_all(plain.as_ref()).unwrap();
    drop(encoder);
    packed
}

pub(crate) fn packed_frame(coding: &str, message: &[u8]) -> Vec<u8> {
    [&[1], &grpc_frame(&pack(coding, message))[1..]].concat()
}
