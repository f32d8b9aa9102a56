//! When a new call is worth passing to another replica. Brokers and the autoscaler's benchmark both
//! use it.

/// Whether `load` is less by at least 2 calls and by a tenth. A smaller gap is not worth a hop.
pub fn is_clearly_less(load: u32, than: u32) -> bool {
    than.saturating_sub(load) >= (load / 10).max(2)
}
