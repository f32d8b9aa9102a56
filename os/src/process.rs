//! This process, as others see it.

/// Closes this process's memory, environment and mounts to other processes of the same user.
/// Returns whether they were open until now, as they are if its program's file can be read.
pub fn hide() -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{DumpableBehavior, dumpable_behavior, set_dumpable_behavior};

        let was_open = dumpable_behavior() == Ok(DumpableBehavior::Dumpable);
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        was_open
    }
    #[cfg(not(target_os = "linux"))]
    false
}
