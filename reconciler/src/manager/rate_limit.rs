//! The rate limit on calls to the API server.

use std::{sync::Arc, time::Duration};

use kube::Client;
use kynomesh_api::configuration::ClientConnection;
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

/// Wraps a client so that each call waits for a token.
pub(super) fn limited(client: Client, limit: ClientConnection) -> Client {
    let (bucket, namespace) =
        (Arc::new(TokenBucket::new(limit)), client.default_namespace().to_owned());
    let send = move |request| {
        let (bucket, client) = (bucket.clone(), client.clone());
        async move {
            bucket.take().await;
            client.send(request).await
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

/// A token bucket. Each caller reserves its token at once and then sleeps, so a caller that is no
/// longer polled blocks no other.
struct TokenBucket {
    limit: ClientConnection,
    /// The tokens left, which is negative while callers wait, and when that was computed.
    level: Mutex<(f64, Instant)>,
}

impl TokenBucket {
    fn new(limit: ClientConnection) -> Self {
        Self { limit, level: Mutex::new((limit.burst.into(), Instant::now())) }
    }

    fn take(&self) -> Sleep {
        let ClientConnection { qps, burst } = self.limit;
        let (mut level, now) = (self.level.lock(), Instant::now());
        let tokens = (level.0 + (now - level.1).as_secs_f64() * qps).min(burst.into()) - 1.0;
        *level = (tokens, now);
        sleep(Duration::from_secs_f64((-tokens / qps).max(0.0)))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate_however_long_the_quiet_was() {
        let bucket = TokenBucket::new(ClientConnection { qps: 2.0, burst: 3 });
        for _ in 0..2 {
            let began = Instant::now();
            let times = (0..6).map(async |_| {
                bucket.take().await;
                began.elapsed().as_millis() / 100
            });
            assert_eq!(join_all(times).await, [0, 0, 0, 5, 10, 15]);
            sleep(Duration::from_secs(3600)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_that_is_no_longer_polled_holds_up_no_other() {
        let (bucket, began) =
            (TokenBucket::new(ClientConnection { qps: 1.0, burst: 1 }), Instant::now());
        let _forgotten = [bucket.take(), bucket.take()];
        bucket.take().await;
        assert_eq!(began.elapsed().as_secs(), 2);
    }
}
