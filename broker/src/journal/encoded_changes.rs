//! Changes in the form in which they are sent.
//!
//! A change is encoded as soon as it is made, while the CPU's cache has it. That also frees the
//! buffer into which the agent's reply was read, for the next reply.

use std::sync::Arc;

use bytes::BufMut;
use kynomesh_proto::journal::{Batch, Change, Committed};
use prost::Message;
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

/// What protobuf writes before each of `Batch.changes`: field 2, which has a length.
const CHANGE_KEY: u8 = 2 << 3 | 2;

/// An encoded [`Batch`] that has only changes. A copy shares the bytes.
#[derive(Clone, Default)]
pub(super) struct EncodedChanges {
    bytes: Arc<Vec<u8>>,
    count: u64,
}

impl EncodedChanges {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes).into(), count: 0 }
    }

    pub(super) fn push(&mut self, change: &Change) {
        let bytes = Arc::make_mut(&mut self.bytes);
        bytes.push(CHANGE_KEY);
        // It fails only for lack of room, and a `Vec` grows.
        let _ = change.encode_length_delimited(bytes);
        self.count += 1;
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn decode(&self) -> Vec<Change> {
        Batch::decode(&self.bytes[..]).unwrap_or_default().changes
    }
}

/// Writes a batch, and then its changes. Protobuf reads two messages in a row as one.
#[derive(Clone, Copy)]
pub(super) struct BatchCodec;

impl Codec for BatchCodec {
    type Encode = (Batch, EncodedChanges);
    type Decode = Committed;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for BatchCodec {
    type Item = (Batch, EncodedChanges);
    type Error = Status;

    fn encode(&mut self, (batch, changes): Self::Item, to: &mut EncodeBuf) -> tonic::Result<()> {
        batch.encode(to).map_err(|cause| Status::internal(cause.to_string()))?;
        to.put_slice(&changes.bytes);
        Ok(())
    }
}

impl Decoder for BatchCodec {
    type Item = Committed;
    type Error = Status;

    fn decode(&mut self, reply: &mut DecodeBuf) -> tonic::Result<Option<Committed>> {
        Committed::decode(reply).map(Some).map_err(|cause| Status::internal(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_a_batch() {
        let change = |number| Change { number, task: vec![7; 200].into(), ..Change::default() };
        let (changes, mut encoded) = (vec![change(1), change(2)], EncodedChanges::default());
        changes.iter().for_each(|it| encoded.push(it));
        assert_eq!((encoded.count(), &encoded.decode()), (2, &changes));
        assert_eq!(*encoded.bytes, Batch { changes, ..Batch::default() }.encode_to_vec());
    }
}
