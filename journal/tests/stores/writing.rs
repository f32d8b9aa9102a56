//! What each change does to a task.

use futures::{StreamExt, future::join_all, stream};
use kynomesh_proto::journal::*;
use serde_json::json;
use tonic::Code;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    a_batch_that_is_sent_again_changes_nothing,
    each_batch_of_a_stream_is_answered_and_has_to_be_of_the_brokers_own_agent,
    overlapping_writers_lose_nothing_and_double_nothing,
    a_final_state_stays_until_its_id_is_used_again,
    a_send_of_another_scope_takes_the_task_over,
    a_task_whose_end_is_lost_is_removed_and_never_failed,
);

async fn a_batch_that_is_sent_again_changes_nothing(store: Store) {
    let journal = store.start().await;
    let first = [simple("t", "WORKING"), change("t", vec![chunk("B")]), simple("gone", "WORKING")];
    let first = batch(&writer("one"), first);
    let dropped = Change { is_dropped: true, ..change("gone", vec![]) };
    let second = batch(&writer("one"), [dropped, change("unknown", vec![update("WORKING")])]);
    let moved = batch(&writer("two"), [change("t", vec![chunk("C")])]);
    for batch in [&first, &first, &second, &moved, &first, &second, &moved] {
        journal.send(batch.clone()).await;
    }
    let parts = ["text", "B", "C"].map(|text| json!({"text": text}));
    assert_eq!(journal.find("t").await["artifacts"][0]["parts"], json!(parts));
    let counts = AgentRecords { tasks: 1, unfinished: 1, dropped: 1, ..Default::default() };
    assert_eq!((journal.counts().await, journal.state("gone").await), (counts, "none".into()));
}

async fn each_batch_of_a_stream_is_answered_and_has_to_be_of_the_brokers_own_agent(store: Store) {
    let (journal, own) = (store.start().await, writer("one"));
    let other = Writer { agent: "other".into(), ..own.clone() };
    let batches = [(&own, "a"), (&own, "b"), (&other, "c"), (&own, "d")]
        .map(|(writer, task)| batch(writer, [simple(task, "COMPLETED")]));
    let replies = journal.broker.clone().write(stream::iter(batches)).await.unwrap().into_inner();
    let codes: Vec<_> =
        replies.map(|it| it.map_or_else(|it| it.code(), |_| Code::Ok)).collect().await;
    assert_eq!(codes, [Code::Ok, Code::Ok, Code::PermissionDenied]);
    assert_eq!(journal.counts().await.tasks, 2);
}

async fn overlapping_writers_lose_nothing_and_double_nothing(store: Store) {
    let journals = store.start_two().await;
    let replicas = (0..8).map(async |replica: u32| {
        let (id, writer) = (replica.to_string(), writer(&replica.to_string()));
        for step in 0..20 {
            let shared = sent("ann", "shared", vec![chunk("x")]);
            let own = simple(&format!("{id}-{step}"), "COMPLETED");
            let batch = batch(&writer, [shared, own]);
            join_all(journals.iter().map(|journal| journal.send(batch.clone()))).await;
        }
    });
    join_all(replicas).await;
    let task = journals[0].find("shared").await;
    assert_eq!(task["artifacts"][0]["parts"].as_array().unwrap().len(), 160);
    assert_eq!(journals[1].list(all_of("ann")).await.len(), 161);
    assert_eq!(journals[1].counts().await.tasks, 161);
}

async fn a_final_state_stays_until_its_id_is_used_again(store: Store) {
    let (journal, one) = (store.start().await, writer("one"));
    let done = task("t", "COMPLETED", 9, "result");
    journal.write(&one, [sent("ann", "t", vec![whole(&done)])]).await;
    let late = [simple("t", "WORKING"), change("t", vec![chunk("late"), update("CANCELED")])];
    journal.write(&one, late.into_iter().chain([lost("t")])).await;
    journal.write(&writer("two"), [change("t", vec![update("WORKING")])]).await;
    assert_eq!(journal.find("t").await, done);

    let again = Writer { run: 2, ..writer("two") };
    journal.write(&again, [sent("ann", "t", vec![update("WORKING")])]).await;
    assert_eq!(journal.state("t").await, "WORKING");
    assert!(journal.find("t").await["artifacts"].is_null());
}

async fn a_send_of_another_scope_takes_the_task_over(store: Store) {
    let journal = store.start().await;
    journal.write(&writer("one"), [simple("t", "WORKING")]).await;
    let unchecked = Change { visibility: 0, ..sent("bob", "t", vec![update("WORKING")]) };
    journal.write(&writer("two"), [unchecked]).await;
    assert!(journal.find_as(reader("bob"), "t").await.is_null());

    let checked = Change { visibility: Visibility::Listed.into(), ..change("t", vec![]) };
    journal.write(&writer("two"), [checked]).await;
    // The first replica still follows ann's task of that id.
    let anns = whole(&task("t", "COMPLETED", 2, "for ann"));
    journal.write(&writer("one"), [change("t", vec![anns])]).await;
    let bobs = json!({"id": "t", "contextId": "talk", "status": status("WORKING", 1)});
    assert_eq!(journal.find_as(reader("bob"), "t").await, bobs);
    assert!(journal.find("t").await.is_null() && journal.list(all_of("ann")).await.is_empty());
    assert_eq!((journal.list(all_of("bob")).await.len(), store.count("lists")), (1, 1));
}

async fn a_task_whose_end_is_lost_is_removed_and_never_failed(mut store: Store) {
    // One task may then take 64 KiB.
    store.config.settings.max_bytes = 1 << 20;
    let (journal, one, large) = (store.start().await, writer("one"), "x".repeat(70 << 10));
    let garbled = Piece { message: bytes("{\"statusUpd"), ..update("COMPLETED") };
    let cases = [
        ("garbled", vec![garbled, update("WORKING")], "none"),
        ("too large", vec![whole(&task("too large", "COMPLETED", 1, &large))], "none"),
        ("ends after a gap", vec![chunk(&large), update("COMPLETED")], "none"),
        ("gap", vec![chunk(&large), chunk("after")], "FAILED REPLICA_LOST"),
    ];
    for (id, pieces, state) in cases {
        journal.write(&one, [simple(id, "WORKING"), change(id, pieces)]).await;
        journal.write(&one, [lost(id)]).await;
        assert_eq!(journal.state(id).await, state, "{id}");
    }
    assert_eq!(journal.find("gap").await["artifacts"][0]["parts"], json!([{"text": "text"}]));
    let counts = AgentRecords { tasks: 1, replica_lost: 1, dropped: 4, ..Default::default() };
    assert_eq!(journal.counts().await, counts);

    journal.write(&one, [simple("too large", "WORKING"), simple("garbled", "COMPLETED")]).await;
    assert_eq!(journal.state("too large").await, "none");
    assert_eq!(journal.state("garbled").await, "COMPLETED");
}
