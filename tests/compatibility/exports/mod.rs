//! Every public item of the library crates, with its type. Nothing here runs: the test is that it
//! compiles, which it stops doing when an item goes or changes.
//!
//! `const _: TYPE = ITEM;` names a constant, a function or a variant. Generic and async functions
//! are called in closures.

#![allow(clippy::type_complexity, reason = "each signature is written out in full")]

/// Compiles if the type has all these traits.
macro_rules! implements {
    ($type:ty: $($bound:path),+) => {
        const _: fn() = {
            fn check<T: $($bound +)+>() {}
            check::<$type>
        };
    };
}

/// Compiles if the struct has these public fields, with exactly these types. It may have more.
macro_rules! fields {
    ($type:ty: $($field:tt: $field_type:ty),+ $(,)?) => {
        const _: fn(&$type) = |value| {
            $(let _: *const $field_type = &raw const value.$field;)+
        };
    };
}

mod api;
mod broker;
mod daemon;
mod init_peers;
mod proto;
mod reconciler;

/// Compiles if the future's output is `T`.
fn awaits_to<T>(_: impl Future<Output = T>) {}
