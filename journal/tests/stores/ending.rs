//! Ending the tasks of a process that has gone.

use std::time::Duration;

use kynomesh_proto::journal::{list_query::Of, *};
use tokio::time::{Instant, sleep};

use crate::{messages::*, support::*};

crate::on_both_stores!(
    a_lost_task_fails_with_its_output_until_the_agent_says_better,
    the_last_batch_ends_all_that_is_unfinished_unless_a_store_is_shared,
    a_replica_that_the_daemon_misses_has_gone_once_it_is_silent,
    a_silent_replica_that_is_heard_again_has_not_gone,
    a_journal_that_was_down_gives_brokers_time_to_be_heard,
);

fn gone() -> ListQuery {
    ListQuery { of: Some(Of::Gone(true)), ..all_of("ann") }
}

async fn a_lost_task_fails_with_its_output_until_the_agent_says_better(store: Store) {
    let (journal, restarted) = (store.start().await, Writer { run: 2, ..writer("one") });
    journal.write(&writer("one"), [simple("t", "WORKING")]).await;
    journal.write(&restarted, []).await;
    journal.write(&writer("two"), [lost("t")]).await;
    assert_eq!(journal.state("t").await, "WORKING");

    journal.write(&restarted, [lost("t"), change("t", vec![update("WORKING")])]).await;
    assert_eq!(journal.state("t").await, "FAILED REPLICA_LOST");
    let task = journal.find("t").await;
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], "text");
    assert!(task["status"]["message"].to_string().contains("in part or in whole"));
    assert_eq!(journal.list(ListQuery { state: 4, ..all_of("ann") }).await, ["t"]);

    journal.write(&restarted, [change("t", vec![update("COMPLETED")])]).await;
    assert_eq!(journal.state("t").await, "COMPLETED");
}

async fn the_last_batch_ends_all_that_is_unfinished_unless_a_store_is_shared(store: Store) {
    let journal = store.start().await;
    let shared = Writer { has_shared_store: true, ..writer("two") };
    let working = (0..1100).map(|number| simple(&number.to_string(), "WORKING"));
    let last = batch(&writer("one"), working.chain([simple("done", "COMPLETED")]));
    let last = Batch { is_last: true, ..last };
    journal.send(last.clone()).await;
    let changes = [simple("shared", "WORKING"), lost("shared")];
    journal.send(Batch { is_last: true, ..batch(&shared, changes) }).await;
    journal.write(&Writer { run: 2, ..writer("one") }, [simple("later", "WORKING")]).await;
    journal.send(last).await;

    assert_eq!(journal.state("1099").await, "FAILED HOLD_EXPIRED");
    assert_eq!(journal.state("done").await, "COMPLETED");
    assert_eq!(journal.list(ListQuery { state: 2, ..gone() }).await, ["shared"]);
    let counts = journal.counts().await;
    assert_eq!((counts.hold_expired, counts.replica_lost, counts.unfinished), (1100, 0, 2));
}

async fn a_replica_that_the_daemon_misses_has_gone_once_it_is_silent(store: Store) {
    let [journal, mut other] = store.start_two().await;
    journal.counts().await;
    let started = Instant::now();
    for name in ["existing", "new", "missing"] {
        journal.write(&writer(name), [simple(name, "WORKING")]).await;
    }
    let agents = [(AGENT.into(), Replicas { names: vec!["existing".into()] })].into();
    let set = SetReplicas { agents };
    until("the ending", async || {
        journal.write(&writer("new"), []).await;
        other.daemon.sync(set.clone()).await.unwrap();
        journal.state("missing").await == "FAILED REPLICA_LOST"
    })
    .await;
    assert!((6..14).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
    assert_eq!(journal.list(gone()).await, ["missing"]);
    let counts = journal.counts().await;
    assert_eq!((counts.replica_lost, counts.unfinished), (1, 2));
}

async fn a_silent_replica_that_is_heard_again_has_not_gone(store: Store) {
    let journal = store.start().await;
    journal.write(&Writer { silence_seconds: 1, ..writer("one") }, [simple("t", "WORKING")]).await;
    until("the ending", async || journal.state("t").await == "FAILED REPLICA_LOST").await;
    assert_eq!(journal.list(gone()).await, ["t"]);

    journal.write(&writer("one"), [change("t", vec![update("INPUT_REQUIRED")])]).await;
    assert_eq!(journal.state("t").await, "INPUT_REQUIRED");
    assert!(journal.list(gone()).await.is_empty());
}

async fn a_journal_that_was_down_gives_brokers_time_to_be_heard(store: Store) {
    let journal = store.start().await;
    journal.write(&Writer { silence_seconds: 3, ..writer("one") }, [simple("t", "WORKING")]).await;
    drop(journal);
    sleep(Duration::from_secs(3)).await;
    let (started, journal) = (Instant::now(), store.start().await);
    until("the ending", async || journal.state("t").await == "FAILED REPLICA_LOST").await;
    assert!(started.elapsed() >= Duration::from_secs(15));
}
