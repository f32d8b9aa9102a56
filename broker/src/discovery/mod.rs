//! What the broker knows about its agent: its card, its routes and its health.

mod prober;
mod probes;
mod sdk_files;
mod view;

pub(crate) use self::{
    prober::{AgentProber, Discovery},
    sdk_files::peer_card_hashes,
    view::AgentView,
};
