//! Why a request is refused where each id in it has to be checked.

/// What keeps a request from being read in only one way. The messages go to callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Ambiguity {
    #[error("it names two different tasks or contexts")]
    TwoIds,
    #[error("it does not name exactly one of A2A's operations")]
    Operation,
    #[error("its path or its query can be read in several ways")]
    Target,
    #[error("its content type is not that of its binding, or its charset is not UTF-8")]
    ContentType,
    #[error("its body is not one JSON object with named fields, or not one protobuf message")]
    Body,
    #[error("its coding is not gzip or deflate, or it unpacks to over 1 MiB")]
    Coding,
    #[error("its body is over 32 MiB, or has not arrived within a minute")]
    Incomplete,
    #[error("it refers to over 100 tasks")]
    TooManyReferences,
}
