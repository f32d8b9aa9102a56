//! A task's record, and what each change does to it. Nothing here does I/O.

pub(crate) mod apply;
pub(crate) mod pieces;
pub(crate) mod record;
pub(crate) mod work;
