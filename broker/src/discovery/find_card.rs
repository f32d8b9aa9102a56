//! Fetches the agent's card, from wherever a stock client would find it.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use http::{Method, StatusCode, header, uri::PathAndQuery};
use kynomesh_a2a::{CARD_PATHS, card::json, url::UrlParts};
use tokio::time::{Instant, timeout_at};

use super::probe_request::probe_request;
use crate::{
    config::Config,
    net::{self, Fault},
    upstream::Http1Client,
};

/// The most requests in one search, with those that follow redirects.
const REQUESTS: usize = 8;

/// What a search has found. Each text says why there is no card.
#[derive(Clone)]
pub(super) enum CardAnswer {
    Card {
        bytes: Bytes,
        path: PathAndQuery,
    },
    /// The agent works, but answers 401 or 403.
    NeedsCredentials(String),
    /// The agent works, but has no card.
    NoCard(String),
    /// Something listens, but has given no answer in HTTP/1.1. It may speak only gRPC.
    NotHttp(String),
    Failing(String),
    TooSlow,
    /// Nothing listens.
    Absent(String),
}

impl CardAnswer {
    /// Whether the agent has answered as a working server does.
    pub(super) fn is_working(&self) -> bool {
        matches!(self, Self::Card { .. } | Self::NeedsCredentials(_) | Self::NoCard(_))
    }
}

/// Tries each place in turn, from `last_found` on, until one has a card that lists an interface.
/// Only the first can show that the agent is failing, since the others are guesses.
pub(super) async fn find_card(
    agent: &Http1Client,
    config: &Config,
    last_found: &PathAndQuery,
    time: Duration,
) -> CardAnswer {
    let (deadline, mut tried, mut best) = (Instant::now() + time, Vec::new(), None);
    let mut places: VecDeque<_> = [last_found.clone()].into_iter().chain(places(config)).collect();
    while let Some(path) = places.pop_front().filter(|_| tried.len() < REQUESTS) {
        if tried.contains(&path) {
            continue;
        }
        tried.push(path.clone());
        let fetched = timeout_at(deadline, fetch(agent, path, &mut places)).await;
        match (fetched.unwrap_or(CardAnswer::TooSlow), &best) {
            (CardAnswer::Card { bytes, path }, _) if !json::interfaces(&bytes).is_empty() => {
                return CardAnswer::Card { bytes, path };
            }
            (answer, None) if !answer.is_working() => return answer,
            (answer, None) | (answer @ CardAnswer::NeedsCredentials(_), Some(_)) => {
                best = Some(answer)
            }
            _ => {}
        }
    }
    best.unwrap_or(CardAnswer::TooSlow)
}

/// `--card-path` if it is set. Otherwise both well-known paths, and then both below the public prefix.
fn places(config: &Config) -> Vec<PathAndQuery> {
    if config.frontend.card_path.target() != CARD_PATHS[0] {
        return vec![config.frontend.card_path.target()];
    }
    let prefixes =
        [""].into_iter().chain(config.frontend.public_base_url.as_ref().map(|it| it.prefix()));
    prefixes
        .flat_map(|prefix| CARD_PATHS.map(|path| format!("{prefix}{path}").parse()))
        .flatten()
        .collect()
}

/// The path of a redirect goes to the front of `places`. Whatever host that names, only the agent
/// is ever asked.
async fn fetch(
    agent: &Http1Client,
    path: PathAndQuery,
    places: &mut VecDeque<PathAndQuery>,
) -> CardAnswer {
    let mut request = probe_request(Method::GET, path.clone());
    net::ask_for_plain_card(request.headers_mut());
    let (head, body) = match agent.send(request).await {
        Ok(reply) => reply.into_parts(),
        Err(error) if error.fault == Fault::AgentUnreachable => {
            return CardAnswer::Absent(error.cause);
        }
        Err(error) => return CardAnswer::NotHttp(error.cause),
    };
    let location = head.headers.get(header::LOCATION).filter(|_| head.status.is_redirection());
    if let Some(target) = location.and_then(|it| UrlParts::of(it.to_str().ok()?).rest.parse().ok())
    {
        places.push_front(target);
    }
    let answered = format!("{} answered {}", path.path(), head.status);
    match head.status {
        StatusCode::OK => match net::read_card(&head.headers, body).await {
            Ok(bytes) => CardAnswer::Card { bytes, path },
            Err(fault @ (Fault::CardTooLarge | Fault::CardUnreadable)) => {
                CardAnswer::NoCard(fault.to_string())
            }
            Err(fault) => CardAnswer::Failing(fault.to_string()),
        },
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => CardAnswer::NeedsCredentials(answered),
        // A server that speaks only HTTP/2 may say this.
        StatusCode::HTTP_VERSION_NOT_SUPPORTED => CardAnswer::NotHttp(answered),
        // Python's own HTTP server says this of a method that it has no handler for.
        StatusCode::NOT_IMPLEMENTED => CardAnswer::NoCard(answered),
        status if status.is_server_error() => CardAnswer::Failing(answered),
        _ => CardAnswer::NoCard(answered),
    }
}
