//! The cap on A2A calls in flight. Nothing here knows of HTTP.

mod acquire;
mod cap;

pub(crate) use self::{
    acquire::{Admission, Lender, Refusal},
    cap::{Cap, Permit},
};
