//! Idempotency keys.

use std::time::Duration;

use futures::future::join_all;
use kynomesh_proto::journal::{first_send::State, key_change::Step, *};
use serde_json::json;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    one_attempt_gets_a_key_and_only_that_one_speaks_for_it,
    a_caller_with_many_keys_pushes_out_only_its_own_and_all_expire,
);

fn step(key: &str, attempt: u64, step: Step) -> Change {
    let key = KeyChange { key: bytes(key), attempt, step: Some(step) };
    Change { key: Some(key.into()), ..change("", vec![]) }
}

fn reserve(caller: &str, key: &str, attempt: u64) -> Change {
    let wanted =
        Reservation { fingerprint: bytes("hello"), scope: bytes(caller), caller: caller.into() };
    step(key, attempt, Step::Reserve(wanted))
}

impl Journal {
    async fn first_send(&self, key: &str) -> State {
        let query = RepeatQuery {
            reader: Some(reader("ann")),
            key: bytes(key),
            fingerprint: bytes("hello"),
            takes_running_task: false,
        };
        self.broker.clone().find_first_send(query).await.unwrap().into_inner().state()
    }
}

async fn one_attempt_gets_a_key_and_only_that_one_speaks_for_it(store: Store) {
    let (journals, one) = (store.start_two().await, writer("one"));
    let attempt = async |attempt: u64| {
        let client = &journals[attempt as usize % 2].broker;
        let committed = commit(client, batch(&one, [reserve("ann", "k", attempt)])).await.unwrap();
        committed.reserved[&attempt].then_some(attempt)
    };
    let winners: Vec<_> = join_all((1..=20).map(attempt)).await.into_iter().flatten().collect();
    let ([winner], journal) = (<[u64; 1]>::try_from(winners).unwrap(), &journals[0]);
    assert_eq!(attempt(winner).await, Some(winner));
    journal.write(&one, [step("k", 99, Step::Release(true))]).await;
    assert_eq!(journal.first_send("k").await, State::Running);

    let result = SendResult { task: bytes("t"), follows_task: true, ..SendResult::default() };
    journal
        .write(
            &one,
            [
                simple("t", "WORKING"),
                step("k", winner, Step::Result(result)),
                reserve("ann", "open", 50),
            ],
        )
        .await;
    journal.write(&Writer { broker: 2, ..writer("one") }, []).await;
    assert_eq!(
        [journal.first_send("k").await, journal.first_send("open").await],
        [State::Running, State::Unknown]
    );
    journal.write(&one, [change("t", vec![update("COMPLETED")])]).await;
    assert_eq!(journal.first_send("k").await, State::Answered);
}

async fn a_caller_with_many_keys_pushes_out_only_its_own_and_all_expire(mut store: Store) {
    store.config.settings.max_bytes = 4 << 20;
    let journal = store.start().await;
    journal
        .write(
            &writer("one"),
            [
                reserve("ann", "k", 1),
                step("k", 1, Step::Result(SendResult::default())),
                reserve("bob", "open", 1),
            ],
        )
        .await;
    let message = Some(event(&json!({"message": {"parts": [{"text": "x".repeat(20_000)}]}})));
    for attempt in 2..100 {
        let (key, result) =
            (attempt.to_string(), SendResult { message: message.clone(), ..SendResult::default() });
        journal
            .write(
                &writer("one"),
                [reserve("bob", &key, attempt), step(&key, attempt, Step::Result(result))],
            )
            .await;
    }
    let states = join_all(["k", "open", "2", "99"].map(|key| journal.first_send(key))).await;
    assert_eq!(states, [State::Unknown, State::Running, State::NotRun, State::Answered]);

    drop(journal);
    store.config.settings.retention = Duration::from_secs(1);
    let _journal = store.start().await;
    until("the keys to expire", async || store.count("first_sends") + store.count("shares") == 0)
        .await;
}
