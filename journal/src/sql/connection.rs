//! What the journal needs of a database.

use crate::{
    error::{Result, StoreError},
    keys::Hash,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// Sees one snapshot, and waits for nobody.
    Read,
    /// Waits until no other transaction writes to this set's store.
    Write,
}

/// One connection. After an error it is dropped, which rolls its transaction back.
///
/// A statement runs once for each of its `rows`, whose values are `$1`, `$2` and so on. Or it takes
/// all rows at once: `$rows` is a table of them, and `column $any` matches their single values.
pub(crate) trait Connection {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn query(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>>;
    /// It may wait to be sent with the next query or the commit, which then reports its error.
    fn execute(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<()>;

    /// The names of the tables that the store has.
    fn tables(&mut self) -> Result<Vec<Row>>;
    /// Runs a migration. `$key` is the type of a numeric primary key. After a table's columns,
    /// `$narrow` marks one of small rows, and `$wide` one of encrypted rows.
    fn migrate(&mut self, script: &str) -> Result<()>;
    /// Called outside a transaction, once it is known that the store may be changed.
    fn adopt(&mut self) -> Result<()> {
        Ok(())
    }
    /// Looks for damage in the whole store.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
    /// What the records really take, if the database can tell at once.
    fn used_bytes(&mut self) -> Result<Option<i64>> {
        Ok(None)
    }
    /// Gives back some space that is over a lowered size bound. Returns whether it did.
    fn shrink(&mut self) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone)]
pub(crate) enum Value {
    Int(i64),
    Bytes(Vec<u8>),
    Text(String),
}

/// A row of [`Value`]s.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::connection::Value::from($value)),*] };
}
pub(crate) use values;

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Hash> for Value {
    fn from(hash: Hash) -> Self {
        Self::Bytes(hash.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A row of a result. Each call takes its next column.
pub(crate) struct Row(pub(crate) std::vec::IntoIter<Value>);

impl Row {
    pub(crate) fn int(&mut self) -> Result<i64> {
        let Some(Value::Int(number)) = self.0.next() else { return Err(wrong_type()) };
        Ok(number)
    }

    pub(crate) fn bytes(&mut self) -> Result<Vec<u8>> {
        let Some(Value::Bytes(bytes)) = self.0.next() else { return Err(wrong_type()) };
        Ok(bytes)
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        let Some(Value::Text(text)) = self.0.next() else { return Err(wrong_type()) };
        Ok(text)
    }

    pub(crate) fn hash(&mut self) -> Result<Hash> {
        self.bytes()?.try_into().map_err(|_| wrong_type())
    }
}

pub(crate) fn wrong_type() -> StoreError {
    StoreError::Damaged("a column holds a value of the wrong type".into())
}
