//! What `kynomesh tasks` reads and shows, as an agent's caller or as a set's operator.

mod caller;
mod source;
pub(crate) mod text;

pub(crate) use self::source::Source;
