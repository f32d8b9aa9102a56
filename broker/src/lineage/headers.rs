//! A lineage in headers. Its text is `HOPS.CERTAIN_FROM.ID.ID…`, in hexadecimal.

use http::{HeaderMap, HeaderName, HeaderValue};
use kynomesh_proto::journal::Lineage;
use percent_encoding::percent_decode;

/// From one agent's broker to another's: a send's lineage, which still lacks its own id.
pub(crate) const CAUSE: HeaderName = HeaderName::from_static("kynomesh-cause");
const BAGGAGE: HeaderName = HeaderName::from_static("baggage");
const OUR_MEMBER: &str = "kynomesh.send=";
/// The most ids that a lineage has.
pub(super) const MAX_SENDS: usize = 16;

/// What a request has of W3C's trace context.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct TraceContext {
    /// What [`write_baggage`] has written.
    pub(super) send: Option<Lineage>,
    pub(super) trace_id: Option<u128>,
}

impl TraceContext {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let ours = baggage_members(headers).find_map(|it| it.strip_prefix(OUR_MEMBER.as_bytes()));
        let trace_id = || {
            u128::from_str_radix(headers.get("traceparent")?.to_str().ok()?.get(3..35)?, 16).ok()
        };
        Self { send: ours.and_then(parse).filter(|it| it.own().is_some()), trace_id: trace_id() }
    }
}

/// Replaces our member, and keeps the others. Ours comes first, since a long list is cut at its end.
pub(crate) fn write_baggage(headers: &mut HeaderMap, send: Option<&Lineage>) {
    let ours = send.map(|it| format!("{OUR_MEMBER}{}", to_text(it)));
    let others = baggage_members(headers).filter(|it| !could_be_ours(it));
    let members: Vec<_> = ours.iter().map(String::as_bytes).chain(others).collect();
    match HeaderValue::try_from(members.join(&b',')) {
        Ok(value) if !value.is_empty() => headers.insert(BAGGAGE, value),
        _ => headers.remove(BAGGAGE),
    };
}

pub(crate) fn read_cause(headers: &HeaderMap) -> Option<Lineage> {
    parse(headers.get(CAUSE)?.as_bytes())
}

pub(crate) fn write_cause(headers: &mut HeaderMap, cause: &Lineage) {
    if let Ok(value) = to_text(cause).try_into() {
        headers.insert(CAUSE, value);
    }
}

/// OpenTelemetry's readers decode a member's name and trim it.
fn could_be_ours(member: &[u8]) -> bool {
    let name = member.split(|it| *it == b'=').next().unwrap_or_default();
    percent_decode(name).decode_utf8_lossy().contains(OUR_MEMBER.trim_end_matches('='))
}

fn baggage_members(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let members =
        headers.get_all(BAGGAGE).into_iter().flat_map(|it| it.as_bytes().split(|it| *it == b','));
    members.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

fn to_text(Lineage { sends, certain_from, hops }: &Lineage) -> String {
    sends.iter().fold(format!("{hops:x}.{certain_from:x}"), |text, id| text + &format!(".{id:x}"))
}

fn parse(text: &[u8]) -> Option<Lineage> {
    let mut numbers =
        str::from_utf8(text).ok()?.split('.').map(|it| u64::from_str_radix(it, 16).ok());
    let (hops, certain_from) =
        (numbers.next()??.try_into().ok()?, numbers.next()??.try_into().ok()?);
    let sends: Vec<_> = numbers.collect::<Option<_>>()?;
    let is_sound = sends.len() <= MAX_SENDS && certain_from as usize <= sends.len();
    is_sound.then_some(Lineage { sends, certain_from, hops })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_member_replaces_a_callers_and_leaves_the_rest_of_the_baggage() {
        let mut headers = HeaderMap::new();
        headers.append(BAGGAGE, HeaderValue::from_static("user=ann;p, kynomesh.send=ff.0.1"));
        headers.append(
            BAGGAGE,
            HeaderValue::from_static("b=2,kynomesh.send =0.0.1,%6bynomesh.send=0.0.1"),
        );
        let send = Lineage { sends: vec![u64::MAX, 2], certain_from: 1, hops: 17 };
        write_baggage(&mut headers, Some(&send));
        assert_eq!(headers[BAGGAGE], "kynomesh.send=11.1.ffffffffffffffff.2,user=ann;p,b=2");
        assert_eq!(TraceContext::of(&headers).send, Some(send));
        write_baggage(&mut headers, None);
        assert_eq!(headers[BAGGAGE], "user=ann;p,b=2");
    }

    #[test]
    fn a_lineage_that_no_broker_has_written_is_none() {
        for text in ["", "1", "1.2.3", "1.0.x", "100000000.0.1", &format!("1.0{}", ".1".repeat(17))]
        {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
