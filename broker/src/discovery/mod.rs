//! What the broker knows about its agent: its card, its routes, its health and its keep-alive time.

mod agent_view;
mod find_card;
mod handle;
mod health;
mod keep_alive;
mod peer_card_hashes;
mod probe_queue;
mod probe_request;
mod prober;
mod public_card;
mod public_prefix;
mod sdk_files;

pub(crate) use self::{
    agent_view::AgentView,
    handle::Discovery,
    keep_alive::measure_keep_alive,
    peer_card_hashes::PeerCardHashes,
    prober::AgentProber,
    public_card::{CardRequest, CardRewriter},
    sdk_files::peer_card_hashes,
};
