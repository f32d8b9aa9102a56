//! The cap on A2A calls in flight, and the queue for its slots. Nothing here knows of HTTP.

mod acquire;
mod applicant;
mod cap;
mod fair_queue;
mod scheduler;
mod send_counts;
mod task_slots;

pub(crate) use self::{
    acquire::{Admission, Lender},
    applicant::{Applicant, CallerKey, Refusal},
    cap::{Cap, Leader, Permit},
    send_counts::SendCounts,
};
