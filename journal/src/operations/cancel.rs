//! Tells a broker which tasks to cancel.

use kynomesh_proto::journal::Committed;

use crate::{
    error::Result,
    sql::connection::values,
    store::{
        cancels::{self, Cancel},
        tasks,
        transaction::Transaction,
    },
};

/// What a broker of `agent` has yet to hear.
pub(crate) fn news(tx: &mut Transaction, agent: &str, heard: u64) -> Result<Committed> {
    let (found, last) = cancels::after(tx, heard.cast_signed())?;
    let (mut canceled_sends, mut ordered) = (Vec::new(), Vec::new());
    for cancel in found {
        match cancel {
            Cancel::OfSend(send) => canceled_sends.push(send),
            Cancel::Order(serial) => ordered.push(values![serial]),
        }
    }
    let own =
        tasks::load(tx, "serial $any", ordered)?.into_iter().filter(|it| it.row.agent == agent);
    let tasks_to_cancel = own.map(|it| it.details.id).collect();
    let last_cancel = last.cast_unsigned();
    Ok(Committed { last_cancel, canceled_sends, tasks_to_cancel, ..Committed::default() })
}
