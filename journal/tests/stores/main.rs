//! One suite, which runs on SQLite, and with `make journal-postgres` on PostgreSQL.

#![allow(clippy::unwrap_used, clippy::panic, reason = "all of it is a test")]

mod database;
mod embedded;
mod ending;
mod messages;
mod operating;
mod owners;
mod reading;
mod room;
mod running_once;
mod support;
mod trouble;
mod webhooks;
mod writing;

/// Makes two tests of each `async fn(Store)`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::support::Store::sqlite()).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL: make journal-postgres"]
            async fn $test() {
                super::$test(crate::support::Store::postgres()).await;
            })*
        }
    };
}
use on_both_stores;
