//! The broker's side of the journal: it records each task, and reads those whose process has gone.
//!
//! A [`Recording`] copies one reply's messages. `recorder.rs` decides what the journal needs of
//! them, and keeps the tasks of which it needs more. `outbox.rs` holds the changes until
//! `writer.rs` has had them committed. `fetcher.rs` asks the agent for what no reply has shown.
//! `cancels.rs` decides which tasks the journal's replies ask to have canceled, and `canceller.rs` does it.
//! A send that is to run once has a [`Reservation`] of its key, or else is a [`Repeat`].

mod batch_stream;
mod canceller;
mod cancels;
mod encoded_changes;
mod fetcher;
mod fetches;
mod handle;
mod link;
mod listing;
mod losses;
mod open_task;
mod outbox;
mod reader;
mod recorder;
mod recording;
mod repeat;
mod reservation;
mod reservation_queue;
mod visibility;
mod writer;

pub(crate) use self::{
    canceller::cancel_due_tasks,
    fetcher::spawn_fetchers,
    handle::Journal,
    link::JournalLink,
    listing::{GoneListing, ListRead},
    outbox::micros_now,
    reader::{FromJournal, TaskRead},
    recorder::Origin,
    recording::{Recording, Source},
    repeat::Repeat,
    reservation::Reservation,
};
