//! How much of a message is kept, unpacked or translated.

const KIB: usize = 1024;

/// A JSON key or value that a scanner keeps, such as a JSON-RPC id.
pub(crate) const TOKEN_BYTES: usize = KIB;
/// What is read of a gRPC reply's message. Protobuf writers put a task's ids and its state first.
pub(crate) const MESSAGE_START_BYTES: usize = 4 * KIB;
/// What is unpacked of a compressed request. A few compressed bytes can stand for very many.
pub const UNPACKED_REQUEST_BYTES: usize = KIB * KIB;
/// An agent card, after decompression.
pub const CARD_BYTES: usize = 4 * KIB * KIB;
/// The pages of all replicas that make one page of `ListTasks`.
pub const LIST_BYTES: usize = 32 * KIB * KIB;
/// The tasks that one message may refer to, where each has to be checked.
pub(crate) const REFERENCED_TASKS: usize = 100;
/// A request, a reply or an event that is to be translated, after decompression.
pub const TRANSLATABLE_BYTES: usize = 32 * KIB * KIB;
/// The same once it is translated. Base64 and escapes make it larger.
pub(crate) const TRANSLATED_BYTES: usize = 2 * TRANSLATABLE_BYTES;
/// The fields and items in it, apart from what is inside metadata and data parts.
pub(crate) const TRANSLATED_VALUES: usize = 500_000;
/// A buffer that has reached this size gets [`LARGE_BUFFER_BYTES`] at once, so that it is not copied
/// each time that it doubles.
pub const SMALL_BUFFER_BYTES: usize = KIB * KIB;
/// Room for the largest message in base64. What is never written to takes addresses and no memory.
/// All large buffers have this one size, so that each can reuse the pages that an earlier one has freed.
pub const LARGE_BUFFER_BYTES: usize = 44 * KIB * KIB;
