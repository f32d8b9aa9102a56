//! Rules for single strings. Each returns what is wrong, if anything.

use url::{Position, Url};

fn is_label(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

/// RFC 1123, for containers, volumes and namespaces.
pub(super) fn label(text: &str) -> Option<String> {
    (!is_label(text))
        .then(|| format!("is {text:?}; use up to 63 of a-z, 0-9 and -, with no - at either end"))
}

/// RFC 1035, for any name that becomes part of a Service's name.
pub(super) fn name(text: &str) -> Option<String> {
    (!is_label(text) || text.starts_with(|c: char| c.is_ascii_digit())).then(|| {
        format!("is {text:?}; use a-z, 0-9 and -, begin with a letter, and do not end with -")
    })
}

/// RFC 1123 labels with dots between them, for most other objects and for hosts.
pub(super) fn subdomain(text: &str) -> Option<String> {
    (text.len() > 253 || !text.split('.').all(is_label)).then(|| {
        format!("is {text:?}; use a-z, 0-9, - and ., with a letter or a digit at each end")
    })
}

/// What a port's name needs beyond being a [`label`].
pub(super) fn port_name(text: &str) -> Option<String> {
    let is_valid = text.len() <= 15 && !text.contains("--") && text.contains(char::is_alphabetic);
    (is_label(text) && !is_valid)
        .then(|| format!("is {text:?}; use up to 15 characters, with a letter and no --"))
}

pub(super) fn label_value(text: &str) -> Option<String> {
    let punctuation = ['-', '_', '.'];
    let is_valid = text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
        && text.trim_matches(punctuation) == text;
    (!is_valid).then(|| {
        format!("{text:?} cannot be in a label; use up to 63 letters and digits, with - _ . inside")
    })
}

/// The key of a label or an annotation.
pub(super) fn key(text: &str) -> Option<String> {
    let (domain, name) = text.split_once('/').unwrap_or(("a", text));
    (!domain.split('.').all(is_label) || name.is_empty() || label_value(name).is_some())
        .then(|| "is no valid key; write it like team or example.com/team".to_owned())
}

pub(super) fn variable_name(text: &str) -> Option<String> {
    let is_valid = !text.is_empty() && text.chars().all(|c| matches!(c, ' '..='~') && c != '=');
    (!is_valid).then(|| format!("is {text:?}; use printable ASCII other than ="))
}

fn http_url(text: &str) -> Option<Url> {
    let has_host = |url: &Url| text.to_lowercase().starts_with(&format!("{}://", url.scheme()));
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && has_host(url))
}

/// The message leaves out the value, since a URL may hold a password.
pub(super) fn url(text: &str) -> Option<String> {
    http_url(text).is_none().then(|| "is no HTTP URL; write it like https://example.com".to_owned())
}

pub(super) fn base_url(text: &str) -> Option<String> {
    match http_url(text) {
        Some(url) if url.authority().contains('@') || !url[Position::AfterPath..].is_empty() => {
            Some("cannot hold a user, a query or a fragment; remove it".to_owned())
        }
        _ => url(text),
    }
}

pub(super) fn cidr(text: &str) -> Option<String> {
    let fits = |(address, bits): (&str, &str)| {
        let most = if address.parse::<std::net::IpAddr>().ok()?.is_ipv4() { 32 } else { 128 };
        Some(bits.parse::<u8>().ok()? <= most)
    };
    (text.split_once('/').and_then(fits) != Some(true))
        .then(|| format!("{text:?} is no range of addresses; write one such as 10.0.0.0/8"))
}

pub(super) fn path(text: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_graphic() && !"\"#,<>`".contains(c);
    (!text.starts_with('/') || !text.chars().all(is_plain))
        .then(|| format!("is {text:?}; begin with /, and percent-encode special characters"))
}

/// An amount of CPU, memory or another resource.
pub(super) fn quantity(text: &str) -> Option<String> {
    crate::parse_quantity(text)
        .is_none()
        .then(|| format!("is {text:?}; write an amount like 2, 500m or 128Mi"))
}

/// The name of an entry in a Secret.
pub(super) fn secret_entry(text: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (!(1..=253).contains(&text.len()) || !text.chars().all(is_allowed))
        .then(|| format!("is {text:?}; use letters, digits, -, _ and ."))
}

pub(super) fn header_name(text: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (text.is_empty() || !text.chars().all(is_allowed))
        .then(|| format!("is {text:?}; write one header's name, such as X-Forwarded-User"))
}
