//! One spelling for all the paths that some server would route alike.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// Decodes a path, folds its case, and drops empty and dot segments and `;` parameters.
/// The result is empty, or has a slash before each segment.
///
/// Each rule has a server behind it: Starlette decodes `%3A` and ignores a final newline,
/// Express ignores case and a final slash, and servlets drop parameters.
pub(super) fn normalise(path: &str) -> Cow<'_, str> {
    if is_normal(path) {
        return path.into();
    }
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut normal = String::with_capacity(decoded.len());
    for segment in decoded.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or_default().trim() {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            name => normal.extend(["/", name]),
        }
    }
    normal.make_ascii_lowercase();
    normal.into()
}

fn is_normal(path: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b':');
    let mut segments = path.as_bytes().split(|&byte| byte == b'/');
    segments.next().is_some_and(<[u8]>::is_empty)
        && segments.all(|segment| !segment.is_empty() && segment.iter().copied().all(is_plain))
}

/// What follows `prefix` in `path`, when the prefix ends where a segment does.
pub(super) fn below<'a>(prefix: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The path itself, and then the path less its first segment, which may name a tenant.
pub(super) fn with_or_without_tenant(path: &str) -> impl Iterator<Item = &str> {
    let second = path.match_indices('/').nth(1);
    [Some(path), second.map(|(at, _)| &path[at..])].into_iter().flatten()
}
