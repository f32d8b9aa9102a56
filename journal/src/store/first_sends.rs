//! Loads, saves and deletes the record of the send that has each idempotency key.

use std::collections::HashMap;

use bytes::Bytes;
use kynomesh_proto::journal::SendResult;
use prost::Message;

use super::{counters::Pool, transaction::Transaction};
use crate::{
    error::Result,
    keys::Hash,
    sql::connection::{Value, values},
};

/// What a row takes in the store beside its record, with its indexes.
const ROW_BYTES: i64 = 256;

/// It is stored, so no tag may change.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Record {
    #[prost(fixed64, tag = "1")]
    pub(crate) attempt: u64,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) fingerprint: Bytes,
    /// Who is to give its result.
    #[prost(sfixed64, tag = "3")]
    pub(crate) replica: i64,
    #[prost(fixed64, tag = "4")]
    pub(crate) broker: u64,
    #[prost(message, optional, tag = "5")]
    pub(crate) result: Option<SendResult>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct FirstSend {
    pub(crate) id: Hash,
    /// Whose share it counts in, as for a task.
    pub(crate) holder: Hash,
    pub(crate) made: i64,
    pub(crate) record: Record,
}

impl FirstSend {
    pub(crate) fn bytes(&self) -> i64 {
        ROW_BYTES + self.record.encoded_len() as i64
    }
}

/// Those that meet a `condition`, for each of `rows`.
pub(crate) fn load(
    tx: &mut Transaction,
    condition: &str,
    rows: Vec<Vec<Value>>,
) -> Result<Vec<FirstSend>> {
    let query = format!("SELECT id, holder, made, sealed FROM first_sends WHERE {condition}");
    let found = tx.sql.query(&query, rows)?.into_iter().map(|mut row| {
        let (id, holder, made) = (row.hash()?, row.hash()?, row.int()?);
        Ok(FirstSend { id, holder, made, record: tx.keys.open_message(&place(&id), row.bytes()?)? })
    });
    found.collect()
}

pub(crate) fn load_by_id(
    tx: &mut Transaction,
    ids: impl IntoIterator<Item = Hash>,
) -> Result<HashMap<Hash, FirstSend>> {
    let found = load(tx, "id $any", ids.into_iter().map(|id| values![id]).collect())?;
    Ok(found.into_iter().map(|it| (it.id, it)).collect())
}

/// Each comes with its row as it is stored, if there is one. Only the result of that may differ.
pub(crate) fn save<'a>(
    tx: &mut Transaction,
    sends: impl Iterator<Item = (&'a FirstSend, Option<&'a FirstSend>)>,
) -> Result<()> {
    let to_row = |(send, stored): (&FirstSend, Option<&FirstSend>)| {
        stored.into_iter().for_each(|stored| count(tx, stored, -1));
        count(tx, send, 1);
        let sealed = tx.keys.seal(&place(&send.id), send.record.encode_to_vec())?;
        Ok(values![
            send.id,
            send.holder,
            send.made,
            i64::from(send.record.result.is_some()),
            sealed
        ])
    };
    let rows = sends.map(to_row).collect::<Result<_>>()?;
    let save = "INSERT INTO first_sends (id, holder, made, has_result, sealed) $rows
        ON CONFLICT (id) DO UPDATE SET has_result = excluded.has_result, sealed = excluded.sealed";
    tx.sql.execute(save, rows)
}

pub(crate) fn delete<'a>(
    tx: &mut Transaction,
    sends: impl Iterator<Item = &'a FirstSend>,
) -> Result<()> {
    let ids = sends.inspect(|send| count(tx, send, -1)).map(|send| values![send.id]).collect();
    tx.sql.execute("DELETE FROM first_sends WHERE id $any", ids)
}

/// Until it has a result a key cannot be dropped for room. Its send waits for the commit, so it is
/// not counted either, which spares that commit three pages.
fn count(tx: &mut Transaction, send: &FirstSend, sign: i64) {
    if send.record.result.is_none() {
        return;
    }
    tx.counters.add_share(Pool::KeyBytes, send.holder, sign * send.bytes());
    tx.totals.key_bytes += sign * send.bytes();
}

fn place(id: &Hash) -> Vec<u8> {
    [&b"first send"[..], id].concat()
}
