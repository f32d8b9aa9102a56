//! Cuts a request's path into segments, in each way that some server would.
//!
//! Each rule has a server behind it. Starlette decodes `%2F` and `%3A` before it routes, and
//! ignores a final newline. Express ignores case and a final slash, and routes before it decodes.
//! Servlets drop `;` parameters. Go resolves `..`, and the others take it for a name.

use std::{borrow::Cow, ops::Range};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str};

/// Ids are escaped no more than needed, because not every server decodes a path.
pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One decoded segment.
#[derive(Clone, Debug)]
pub(crate) struct Segment<'a> {
    /// It keeps its case and its parameters, since it may be an id.
    pub(crate) text: Cow<'a, str>,
    name: Range<usize>,
}

impl<'a> Segment<'a> {
    fn new(text: Cow<'a, str>) -> Self {
        let name = text.split(';').next().unwrap_or_default().trim_end();
        Self { name: name.len() - name.trim_start().len()..name.len(), text }
    }

    /// The part by which a server routes.
    pub(crate) fn name(&self) -> &str {
        &self.text[self.name.clone()]
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
    }

    fn is_dots(&self) -> bool {
        matches!(self.name(), "." | "..")
    }
}

/// The choices on which servers differ.
#[derive(Clone, Copy)]
pub(crate) struct PathReading {
    /// Whether a backslash or an encoded slash ends a segment.
    splits_decoded: bool,
    resolves_dots: bool,
}

impl PathReading {
    /// The reading that makes the most of a path.
    pub(crate) const FULL: Self = Self { splits_decoded: true, resolves_dots: true };
    const ALL: [Self; 4] = [
        Self::FULL,
        Self { splits_decoded: false, resolves_dots: true },
        Self { splits_decoded: true, resolves_dots: false },
        Self { splits_decoded: false, resolves_dots: false },
    ];

    /// The readings that can differ for this path. Most paths have only one.
    pub(crate) fn all_for(path: &str) -> &'static [Self] {
        if is_plain(path) { &Self::ALL[..1] } else { &Self::ALL }
    }

    /// Empty segments are dropped.
    pub(crate) fn segments(self, path: &str) -> Vec<Segment<'_>> {
        let mut segments = Vec::new();
        let mut push = |text| match Segment::new(text) {
            segment if segment.name().is_empty() => {}
            segment if !(self.resolves_dots && segment.is_dots()) => segments.push(segment),
            segment if segment.is("..") => drop(segments.pop()),
            _ => {}
        };
        for written in path.split('/') {
            if !written.bytes().any(|byte| matches!(byte, b'%' | b'\\')) {
                push(written.into());
                continue;
            }
            let decoded = percent_decode_str(written).decode_utf8_lossy();
            match self.splits_decoded {
                true => decoded.split(['/', '\\']).for_each(|part| push(part.to_owned().into())),
                false => push(decoded),
            }
        }
        segments
    }
}

/// Whether it has no escape, no backslash and nothing that could be a dot segment.
fn is_plain(path: &str) -> bool {
    let bytes = path.as_bytes();
    bytes.iter().all(|byte| byte.is_ascii() && !matches!(byte, b'%' | b'\\'))
        && !bytes.windows(2).any(|pair| pair == b"/.")
}

/// Whether any server could find a `.` or a `..` segment in it.
pub(crate) fn has_dot_segment(path: &str) -> bool {
    let unresolved = PathReading { splits_decoded: true, resolves_dots: false };
    !is_plain(path) && unresolved.segments(path).iter().any(Segment::is_dots)
}

/// A path that the agent is known to serve, as the names of its segments in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prefix(Vec<String>);

impl Prefix {
    /// Takes a path with an optional query.
    pub(crate) fn new(path: &str) -> Self {
        let segments =
            PathReading::FULL.segments(path.split(['?', '#']).next().unwrap_or_default());
        Self(segments.iter().map(|segment| segment.name().to_ascii_lowercase()).collect())
    }

    /// What follows it in `path`, if `path` begins with it.
    pub(crate) fn strip<'a, 'b>(&self, path: &'a [Segment<'b>]) -> Option<&'a [Segment<'b>]> {
        let (start, rest) = path.split_at_checked(self.0.len())?;
        start.iter().zip(&self.0).all(|(segment, name)| segment.is(name)).then_some(rest)
    }

    pub(crate) fn is(&self, path: &[Segment]) -> bool {
        self.strip(path).is_some_and(<[_]>::is_empty)
    }

    pub(crate) fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }
}
