//! Refuses a request that is malformed by RFC 9112 or RFC 9113, or that a proxy cannot pass on.

use http::{Method, Version, header, uri::Authority};
use kynomesh_a2a::headers::list_items;

use crate::net::{Fault, FnLayer, Request, refuse_if};

pub(crate) fn layer() -> FnLayer {
    refuse_if(find_fault)
}

fn find_fault(request: &Request) -> Option<Fault> {
    // A tunnel could carry calls past the cap.
    if request.method() == Method::CONNECT {
        return Some(Fault::BadRequest);
    }
    if !names_one_host(request) {
        return Some(Fault::BadHost);
    }
    // hyper has undone the final `chunked`. The agent would never hear of a coding before that.
    let codings = list_items(request.headers().get_all(header::TRANSFER_ENCODING));
    if codings.filter(|coding| !coding.is_empty()).nth(1).is_some() {
        return Some(Fault::UnsupportedCoding);
    }
    request.body().fault()
}

/// RFC 9112, section 3.2, and RFC 9113, section 8.3.1.
fn names_one_host(request: &Request) -> bool {
    let is_valid = |authority: &Authority| !authority.as_str().contains('@');
    let mut hosts = request.headers().get_all(header::HOST).iter();
    let (host, authority) = (hosts.next(), request.uri().authority());
    if hosts.next().is_some() || !authority.is_none_or(is_valid) {
        return false;
    }
    match (request.version(), host, authority) {
        (Version::HTTP_2, Some(host), Some(authority)) => {
            host.as_bytes().eq_ignore_ascii_case(authority.as_str().as_bytes())
        }
        (Version::HTTP_2, None, authority) => authority.is_some(),
        (version, None, _) => version < Version::HTTP_11,
        (_, Some(host), _) => {
            host.is_empty() || Authority::try_from(host.as_bytes()).is_ok_and(|it| is_valid(&it))
        }
    }
}
