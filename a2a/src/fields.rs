//! The fields that name a task or a context, and how each encoding spells them.

/// A field of a `Message`. Tasks and updates have the same names, but other numbers.
pub(crate) struct IdField {
    /// Protobuf's JSON allows both.
    pub(crate) names: [&'static str; 2],
    /// It is the same in both versions.
    pub(crate) number: u32,
}

pub(crate) const CONTEXT_ID: IdField = IdField { names: ["contextId", "context_id"], number: 2 };
pub(crate) const TASK_ID: IdField = IdField { names: ["taskId", "task_id"], number: 3 };
/// In protobuf only 1.0 has it.
pub(crate) const REFERENCE_TASK_IDS: IdField =
    IdField { names: ["referenceTaskIds", "reference_task_ids"], number: 8 };

impl IdField {
    #[inline]
    pub(crate) fn is(&self, key: &[u8]) -> bool {
        key == self.names[0].as_bytes() || key == self.names[1].as_bytes()
    }
}
