//! Who makes a call, whether they may, and whose each task is. `docs/security.md` says what that
//! stops.

mod access_control;
mod api_keys;
mod issuer;
mod owner_table;
mod owners_file;
mod signing_keys;
mod task_owners;
mod tokens;

pub(crate) use self::{
    access_control::{Access, AccessControl, Source},
    task_owners::{IdKind, TaskOwners},
};
