//! What the set's operator can do, and what the brokers hear of it.

use kynomesh_proto::journal::{erasure::Of, *};
use kynomesh_trust::{DAEMON_NAME, OPERATOR_NAME, broker_name};
use serde_json::json;
use tonic::Code;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    only_the_operator_searches_and_each_filter_holds_on_all_pages,
    a_cancellation_and_an_erasure_follow_only_what_is_certain,
    usage_counts_each_task_and_each_call_to_a_model_once,
);

fn name(id: &str) -> TaskName {
    TaskName { agent: String::new(), id: bytes(id) }
}

/// A task of `caller` at the end of this path of sends.
fn caused(caller: &str, id: &str, state: &str, sends: &[u64], certain_from: u32) -> Change {
    let mut change = sent(caller, id, vec![whole(&task(id, state, 0, "text"))]);
    let sender = change.sender.as_mut().unwrap();
    (sender.began_micros, sender.lineage) =
        (1, Some(Lineage { sends: sends.into(), certain_from, hops: 0 }));
    change
}

async fn only_the_operator_searches_and_each_filter_holds_on_all_pages(store: Store) {
    let journal = store.start().await;
    let elsewhere = Change {
        context: bytes("other"),
        ..sent("bob", "b", vec![whole(&task("b", "FAILED", 0, ""))])
    };
    for change in
        [simple("w", "WORKING"), simple("1", "COMPLETED"), elsewhere, simple("2", "COMPLETED")]
    {
        journal.write(&writer("one"), [change]).await;
    }
    let ids = async |mut search: TaskSearch| {
        let (mut operator, mut ids) = (store.operator(&journal, OPERATOR_NAME), String::new());
        loop {
            let page = operator
                .search_tasks(TaskSearch { page_size: 1, ..search.clone() })
                .await
                .unwrap()
                .into_inner();
            ids.extend(page.tasks.iter().map(|it| String::from_utf8_lossy(&it.id)));
            if page.next_page_token.is_empty() {
                return ids;
            }
            search.page_token = page.next_page_token;
        }
    };
    let all = TaskSearch::default;
    for (search, expected) in [
        (all(), "w2b1"),
        (TaskSearch { caller: "ann".into(), ..all() }, "w21"),
        (TaskSearch { context: bytes("talk"), states: vec![3, 4], ..all() }, "21"),
        (TaskSearch { agent: AGENT.into(), states: vec![2, 4], ..all() }, "wb"),
        (TaskSearch { agent: "none".into(), caller: "bob".into(), ..all() }, ""),
        (TaskSearch { since_micros: i64::MAX, ..all() }, "w"),
        (TaskSearch { until_micros: i64::MAX, ..all() }, "2b1"),
    ] {
        assert_eq!(ids(search.clone()).await, expected, "{search:?}");
    }
    for stranger in [DAEMON_NAME, &broker_name(AGENT)] {
        let mut client = store.operator(&journal, stranger);
        assert_eq!(client.search_tasks(all()).await.unwrap_err().code(), Code::PermissionDenied);
        assert_eq!(client.read_task(name("1")).await.unwrap_err().code(), Code::PermissionDenied);
    }
}

async fn a_cancellation_and_an_erasure_follow_only_what_is_certain(store: Store) {
    let journal = store.start().await;
    let mut operator = store.operator(&journal, OPERATOR_NAME);
    let changes = [
        caused("ann", "root", "WORKING", &[1], 0),
        caused("agent", "certain", "COMPLETED", &[1, 2], 0),
        caused("agent", "likely", "COMPLETED", &[1, 3], 1),
        caused("bob", "other", "COMPLETED", &[4], 0),
    ];
    journal.write(&writer("one"), changes).await;
    assert_eq!(operator.read_task(name("likely")).await.unwrap().into_inner().relatives.len(), 3);
    let anns = Erasure { of: Some(Of::Caller("ann".into())) };
    assert_eq!(operator.erase_tasks(anns.clone()).await.unwrap().into_inner().unfinished, 1);

    operator.cancel_task(name("root")).await.unwrap();
    let hear = async |heard_cancel, changes: Vec<Change>| {
        commit(&journal.broker, Batch { heard_cancel, ..batch(&writer("one"), changes) })
            .await
            .unwrap()
    };
    let order = hear(0, vec![]).await;
    assert_eq!(order.tasks_to_cancel, ["root"]);
    let ended = hear(order.last_cancel, vec![change("root", vec![update("CANCELED")])]).await;
    assert_eq!((ended.canceled_sends, ended.tasks_to_cancel), (vec![1], vec![]));

    assert_eq!(operator.erase_tasks(anns).await.unwrap().into_inner().tasks, 2);
    let left = operator.search_tasks(TaskSearch::default()).await.unwrap().into_inner().tasks;
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.id)), ["other", "likely"]);
    assert_eq!(store.count("requests"), 2);
}

async fn usage_counts_each_task_and_each_call_to_a_model_once(store: Store) {
    let journal = store.start().await;
    let report = |input: u32| {
        let metadata =
            json!({"adk_usage_metadata": {"promptTokenCount": input, "candidatesTokenCount": 1}});
        change(
            "t",
            vec![event(
                &json!({"statusUpdate": {"status": status("WORKING", 0), "metadata": metadata}}),
            )],
        )
    };
    let first = batch(
        &writer("one"),
        [caused("jwt:i#ann", "t", "WORKING", &[1], 0), report(10), report(10)],
    );
    journal.send(first.clone()).await;
    journal.send(first).await;
    journal.write(&writer("one"), [report(25), caused("key:bob", "u", "COMPLETED", &[2], 0)]).await;
    let mut usage = Vec::from_iter(
        journal.status().await.usage.into_iter().map(|it| (it.caller, it.tasks, it.tokens)),
    );
    usage.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(
        usage,
        [("jwt:i".into(), 1, Some(Tokens { input: 35, output: 2 })), ("key:bob".into(), 1, None)]
    );
}
