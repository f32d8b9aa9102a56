//! Retention, and the size bound.

use std::{fs, time::Duration};

use kynomesh_proto::journal::*;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    ended_and_shared_tasks_expire_and_leave_nothing_behind,
    the_oldest_tasks_of_the_caller_with_the_most_make_room,
    a_store_full_of_unfinished_tasks_refuses_more_and_counts_them,
    a_lowered_bound_is_reached,
);

fn sized(caller: &str, number: u32, state: &str, bytes: usize) -> Change {
    let id = format!("{caller}{number}");
    sent(caller, &id, vec![whole(&task(&id, state, number, &"x".repeat(bytes)))])
}

/// What the bound is on: SQLite's files, or the records in PostgreSQL.
async fn size(store: &Store, journal: &Journal) -> u64 {
    if store.database.is_some() {
        return journal.status().await.size_bytes;
    }
    let files = fs::read_dir(store.directory()).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

async fn ended_and_shared_tasks_expire_and_leave_nothing_behind(mut store: Store) {
    store.config.settings.retention = Duration::from_secs(2);
    let (journal, shared) =
        (store.start().await, Writer { has_shared_store: true, ..writer("two") });
    journal.write(&writer("one"), [simple("running", "WORKING"), simple("done", "FAILED")]).await;
    journal.write(&shared, [simple("shared", "WORKING")]).await;
    until("the expiry", async || journal.counts().await.tasks == 1).await;
    assert_eq!(journal.list(all_of("ann")).await, ["running"]);

    let ended = tokio::time::Instant::now();
    journal.write(&writer("one"), [change("running", vec![update("COMPLETED")])]).await;
    until("the expiry", async || journal.counts().await == AgentRecords::default()).await;
    assert!(ended.elapsed() >= store.config.settings.retention);
    let tables = ["tasks", "chunks", "lists", "shares", "meta WHERE task_bytes <> 0"];
    assert_eq!(tables.map(|table| store.count(table)), [0; 5]);
}

async fn the_oldest_tasks_of_the_caller_with_the_most_make_room(mut store: Store) {
    store.config.settings.max_bytes = 4 << 20;
    let (journal, one) = (store.start().await, writer("one"));
    journal.write(&one, (0..20).map(|number| sized("ann", number, "COMPLETED", 2000))).await;
    journal.write(&one, [sized("bob", 0, "WORKING", 2000)]).await;
    for round in 0..12 {
        let bytes = [2000, 100, 20_000][round as usize % 3];
        let tasks = (1..=200).map(|number| sized("bob", round * 200 + number, "COMPLETED", bytes));
        journal.write(&one, tasks).await;
        assert!(size(&store, &journal).await <= 4 << 20, "in round {round}");
    }
    assert_eq!(journal.list(all_of("ann")).await.len(), 20);
    let kept = journal.list(all_of("bob")).await;
    let newest = (0..=2400).rev().take(kept.len() - 1).chain([0]).map(|it| format!("bob{it}"));
    assert_eq!(kept, newest.collect::<Vec<_>>());
    let counts = journal.counts().await;
    assert!(kept.len() > 90, "only {} are kept", kept.len());
    assert_eq!((counts.tasks + counts.evicted, counts.dropped), (2421, 0));
}

async fn a_store_full_of_unfinished_tasks_refuses_more_and_counts_them(mut store: Store) {
    store.config.settings.max_bytes = 1 << 20;
    let (journal, one) = (store.start().await, writer("one"));
    journal.write(&one, (0..600).map(|number| sized("ann", number, "WORKING", 2000))).await;
    let counts = journal.counts().await;
    assert!(counts.dropped > 300 && counts.unfinished + counts.dropped >= 600, "{counts:?}");
    assert_eq!((counts.evicted, journal.state("ann0").await), (0, "WORKING".into()));
    assert!(size(&store, &journal).await <= 1 << 20);

    journal.send(Batch { is_last: true, ..batch(&one, []) }).await;
    journal.write(&writer("two"), [sized("ann", 600, "COMPLETED", 2000)]).await;
    assert_eq!(journal.state("ann600").await, "COMPLETED");
}

async fn a_lowered_bound_is_reached(mut store: Store) {
    let tasks = (0..300).map(|number| sized("ann", number, "COMPLETED", 20_000));
    store.start().await.write(&writer("one"), tasks).await;
    store.config.settings.max_bytes = 2 << 20;
    let journal = store.start().await;
    until("the bound", async || size(&store, &journal).await <= 2 << 20).await;
    assert_eq!(journal.state("ann299").await, "COMPLETED");
}
