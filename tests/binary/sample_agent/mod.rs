//! The sample agent follows A2A 1.0. These tests call it directly, with no broker in front.
//!
//! A section sign (§) refers to version 1.0.1 of the A2A specification.

/// Makes three tests, one for each binding, out of each `async fn(Binding)` that is named.
macro_rules! on_each_binding {
    ($($rule:ident),+ $(,)?) => {
        $(mod $rule {
            use crate::support::Binding;

            #[tokio::test]
            async fn jsonrpc() {
                super::$rule(Binding::JsonRpc).await;
            }

            #[tokio::test]
            async fn rest() {
                super::$rule(Binding::Rest).await;
            }

            #[tokio::test]
            async fn grpc() {
                super::$rule(Binding::Grpc).await;
            }
        })+
    };
}

mod cancel;
mod capabilities;
mod client;
mod errors;
mod faults;
mod http;
mod list;
mod peers;
mod reply;
mod send;
mod streams;
mod validation;
mod versions;
