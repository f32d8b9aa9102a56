//! What one broker asks of another, over HTTP/2 with mutual TLS. Brokers of different releases
//! speak this to each other during an upgrade, so it may only be added to.
//!
//! A header says which question it is. Only the sibling port reads that, and the asker always sets it.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use kynomesh_load::division::Standing;

use crate::{
    admission::{CallerKey, Refusal},
    net::{Request, ViaTrustedProxy},
    tasks::IdHash,
};

const QUESTION: HeaderName = HeaderName::from_static("kynomesh-sibling");
/// On a reply: the load of the broker that sends it.
pub(crate) const LOAD: HeaderName = HeaderName::from_static("kynomesh-sibling-load");
/// On a reply: the call has not reached the agent, and may go to another replica.
pub(crate) const UNSENT: HeaderName = HeaderName::from_static("kynomesh-sibling-unsent");
/// On a request: the milliseconds for which its call has waited for a slot.
const WAITED: HeaderName = HeaderName::from_static("kynomesh-sibling-waited");
/// On a reply to [`Question::Queue`]: why the call gets no slot.
const REFUSAL: HeaderName = HeaderName::from_static("kynomesh-sibling-refusal");
/// On a request for a slot: the id of the broker that asks.
const BORROWER: HeaderName = HeaderName::from_static("kynomesh-sibling-borrower");
/// On a reply to [`Question::Renew`]: the id of the broker that answers, and its [`Standing`].
const STANDING: HeaderName = HeaderName::from_static("kynomesh-sibling-standing");
/// On a call: a trusted proxy has named its scheme and host.
const TRUSTED: HeaderName = HeaderName::from_static("kynomesh-sibling-trusted");
/// On a call: see [`Counted`].
const COUNTED: HeaderName = HeaderName::from_static("kynomesh-sibling-counted");
/// On a reply to [`Question::Count`]: the milliseconds until the caller may send again.
const NO_ROOM: HeaderName = HeaderName::from_static("kynomesh-sibling-no-room");
/// The most ids in one [`Question::Find`].
pub(crate) const MAX_IDS: usize = 1024;

/// A broker answers 404 for "no", and for a question that it does not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    /// Lend me a slot, for as long as your reply lasts.
    Lend,
    /// As the leader, lend me one for this caller, who can wait for so many milliseconds more.
    Queue(CallerKey, u32),
    /// The broker with this id still runs, and keeps what it has borrowed. How do your slots stand?
    Renew(u64),
    /// Count a send of this caller's against `callsPerMinute`. The reply has [`NoRoomFor`] if it is refused.
    Count(CallerKey),
    /// Serve this call.
    Serve,
    /// Serve this call, if your load is clearly less than this.
    Offer(u32),
    /// From the activator: serve this call, or pass it to the replica that should.
    Route,
    /// Learn the routes of these interfaces. The body is a JSON array of them.
    Learn,
    /// Which of the ids in the body do you own or claim? The number is the asker's id. The reply
    /// is [`Answers`], or 503 if the broker cannot say yet.
    Find(u64),
    /// Do you take new work? Any reply shows that the broker is running.
    Ping,
    /// The broker with this id has drained, and is about to close its port.
    Left(u64),
}

/// What a broker says of one id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answer {
    No = 0,
    Owns = 1,
    /// It will take the context, unless another owns it or claims it too.
    Claims = 2,
}

/// The reply to [`Question::Find`]: a byte for the flag, and then a byte for each id.
#[derive(Debug, PartialEq)]
pub(crate) struct Answers {
    /// Whether its agent may have tasks whose ids have not passed the broker.
    pub(crate) may_have_unseen_tasks: bool,
    pub(crate) each: Vec<Answer>,
}

impl Answers {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let each = self.each.iter().map(|answer| *answer as u8);
        [self.may_have_unseen_tasks.into()].into_iter().chain(each).collect()
    }

    pub(crate) fn from_bytes(bytes: &[u8], ids: usize) -> Option<Self> {
        let (flag, each) = bytes.split_first().filter(|(_, each)| each.len() == ids)?;
        let answer =
            |byte: &u8| [Answer::No, Answer::Owns, Answer::Claims].get(usize::from(*byte)).copied();
        Some(Self {
            may_have_unseen_tasks: *flag != 0,
            each: each.iter().map(answer).collect::<Option<_>>()?,
        })
    }
}

/// The body of [`Question::Find`].
pub(crate) fn write_ids(ids: &[IdHash]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.0.to_be_bytes()).collect()
}

pub(crate) fn read_ids(body: &[u8]) -> impl Iterator<Item = IdHash> {
    body.as_chunks().0.iter().map(|bytes| IdHash(u64::from_be_bytes(*bytes)))
}

/// How long a call has waited at the broker that sends it. It is an extension of such a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waited(pub(crate) Duration);

impl Waited {
    pub(crate) fn write_to(self, headers: &mut HeaderMap) {
        headers.insert(WAITED, (self.0.as_millis() as u64).into());
    }

    /// Removes it from the headers, since the agent must not see it.
    pub(crate) fn take_from(headers: &mut HeaderMap) -> Option<Self> {
        Some(Self(Duration::from_millis(headers.remove(WAITED)?.to_str().ok()?.parse().ok()?)))
    }
}

/// The broker that serves a call writes the addresses in its cards and redirects, so it has to know.
pub(crate) fn write_trust(request: &mut Request) {
    if request.extensions().get::<ViaTrustedProxy>().is_some() {
        request.headers_mut().insert(TRUSTED, 1.into());
    }
}

pub(crate) fn take_trust(request: &mut Request) {
    if request.headers_mut().remove(TRUSTED).is_some() {
        request.extensions_mut().insert(ViaTrustedProxy);
    }
}

/// A broker has had this call before, and has counted it against its caller's rate. It is an
/// extension of a request that the activator sends again.
#[derive(Clone, Copy)]
pub(crate) struct Counted;

impl Counted {
    pub(crate) fn write_to(self, headers: &mut HeaderMap) {
        headers.insert(COUNTED, 1.into());
    }

    pub(crate) fn take_from(headers: &mut HeaderMap) -> Option<Self> {
        headers.remove(COUNTED).map(|_| Self)
    }
}

/// The time until a caller may send again.
pub(crate) struct NoRoomFor(pub(crate) Duration);

impl NoRoomFor {
    pub(crate) fn write_to(self, headers: &mut HeaderMap) {
        headers.insert(NO_ROOM, (self.0.as_millis() as u64).into());
    }

    pub(crate) fn read_from(headers: &HeaderMap) -> Option<Self> {
        Some(Self(Duration::from_millis(headers.get(NO_ROOM)?.to_str().ok()?.parse().ok()?)))
    }
}

/// The broker whose lease covers a loan.
pub(crate) struct Borrower(pub(crate) u64);

impl Borrower {
    pub(crate) fn write_to(self, headers: &mut HeaderMap) {
        headers.insert(BORROWER, self.0.into());
    }

    pub(crate) fn id_in(headers: &HeaderMap) -> Option<u64> {
        headers.get(BORROWER)?.to_str().ok()?.parse().ok()
    }
}

pub(crate) fn write_standing(id: u64, standing: Standing, headers: &mut HeaderMap) {
    let Standing { held, leader, takes_part, has_daemon } = standing;
    let text = format!("{id} {held} {} {takes_part} {has_daemon}", leader.unwrap_or(0));
    headers.extend(text.try_into().map(|value| (STANDING, value)));
}

pub(crate) fn read_standing(headers: &HeaderMap) -> Option<(u64, Standing)> {
    let mut words = headers.get(STANDING)?.to_str().ok()?.split(' ');
    let id = words.next()?.parse().ok()?;
    let standing = Standing {
        held: words.next()?.parse().ok()?,
        leader: Some(words.next()?.parse().ok()?).filter(|id| *id != 0),
        takes_part: words.next()?.parse().ok()?,
        has_daemon: words.next()?.parse().ok()?,
    };
    Some((id, standing))
}

pub(crate) fn write_refusal(refusal: Refusal, headers: &mut HeaderMap) {
    let text = match refusal {
        Refusal::CapReached => "cap 1".to_owned(),
        Refusal::NoTurn { retry_seconds } => format!("queue {retry_seconds}"),
        Refusal::CallerAtLimit { retry_seconds } => format!("caller {retry_seconds}"),
    };
    headers.extend(text.try_into().map(|value| (REFUSAL, value)));
}

pub(crate) fn read_refusal(headers: &HeaderMap) -> Option<Refusal> {
    let (kind, seconds) = headers.get(REFUSAL)?.to_str().ok()?.split_once(' ')?;
    let retry_seconds = seconds.parse().ok()?;
    Some(match kind {
        "queue" => Refusal::NoTurn { retry_seconds },
        "caller" => Refusal::CallerAtLimit { retry_seconds },
        _ => Refusal::CapReached,
    })
}

impl Question {
    /// Whether a sibling has chosen this replica for the request. The activator chooses none.
    pub(crate) fn is_from_sibling(request: &Request) -> bool {
        request.extensions().get().is_some_and(|it: &Self| *it != Self::Route)
    }

    pub(crate) fn write_to(self, headers: &mut HeaderMap) {
        let text = match self {
            Self::Lend => "lend".to_owned(),
            Self::Queue(CallerKey(caller), millis) => format!("queue {caller} {millis}"),
            Self::Renew(asker) => format!("renew {asker}"),
            Self::Count(CallerKey(caller)) => format!("count {caller}"),
            Self::Learn => "learn".to_owned(),
            Self::Find(asker) => format!("find {asker}"),
            Self::Ping => "ping".to_owned(),
            Self::Left(id) => format!("left {id}"),
            Self::Route => "route".to_owned(),
            Self::Serve => "serve".to_owned(),
            Self::Offer(load) => format!("offer {load}"),
        };
        if let Ok(value) = text.try_into() {
            headers.insert(QUESTION, value);
        }
    }

    /// Removes it from the headers, since the agent must not see it.
    pub(crate) fn take_from(headers: &mut HeaderMap) -> Option<Self> {
        let value = headers.remove(QUESTION)?;
        let text = value.to_str().ok()?;
        match text.split_once(' ').unwrap_or((text, "")) {
            ("lend", _) => Some(Self::Lend),
            ("queue", rest) => {
                let (caller, millis) = rest.split_once(' ')?;
                Some(Self::Queue(CallerKey(caller.parse().ok()?), millis.parse().ok()?))
            }
            ("renew", asker) => asker.parse().ok().map(Self::Renew),
            ("count", caller) => caller.parse().ok().map(CallerKey).map(Self::Count),
            ("learn", _) => Some(Self::Learn),
            ("find", asker) => asker.parse().ok().map(Self::Find),
            ("ping", _) => Some(Self::Ping),
            ("left", id) => id.parse().ok().map(Self::Left),
            ("route", _) => Some(Self::Route),
            ("serve", _) => Some(Self::Serve),
            ("offer", load) => load.parse().ok().map(Self::Offer),
            _ => None,
        }
    }
}
