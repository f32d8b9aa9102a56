//! The rate limit on calls to the API server.

use std::{sync::Arc, time::Duration};

use kube::Client;
use kynomesh_api::configuration::ClientConnection;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

/// A client whose calls wait their turn.
pub(super) fn limited(client: Client, limit: ClientConnection) -> Client {
    let (bucket, namespace) = (Arc::new(Bucket::new(limit)), client.default_namespace().to_owned());
    let send = move |request| {
        let (bucket, client) = (bucket.clone(), client.clone());
        async move {
            bucket.take().await;
            client.send(request).await
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

/// Callers are served in order, and one that gives up has used no token.
struct Bucket {
    limit: ClientConnection,
    /// The tokens that there were, and when.
    level: Mutex<(f64, Instant)>,
}

impl Bucket {
    fn new(limit: ClientConnection) -> Self {
        Self { limit, level: Mutex::new((limit.burst.into(), Instant::now())) }
    }

    async fn take(&self) {
        let (mut level, ClientConnection { qps, burst }) = (self.level.lock().await, self.limit);
        let (tokens, then) = *level;
        if tokens < 1.0 {
            sleep_until(then + Duration::from_secs_f64((1.0 - tokens) / qps)).await;
        }
        let now = Instant::now();
        *level = ((tokens + (now - then).as_secs_f64() * qps).min(burst.into()) - 1.0, now);
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate_however_long_the_quiet_was() {
        let bucket = Bucket::new(ClientConnection { qps: 2.0, burst: 3 });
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
}
