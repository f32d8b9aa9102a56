//! What is shown, and to whom.

use kynomesh_proto::journal::{journal_client::JournalClient, list_query::Of, *};
use serde_json::{Value, json};
use tonic::Code;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    a_task_reads_as_the_agent_gave_it_also_after_a_restart,
    a_task_is_shown_only_in_its_scope_and_as_far_as_it_is_visible,
    a_telling_header_hides_everything_from_readers_that_have_it,
    lists_are_filtered_paged_and_counted,
    a_restarted_broker_gets_its_unfinished_tasks,
    each_call_needs_the_right_certificate,
);

async fn a_task_reads_as_the_agent_gave_it_also_after_a_restart(store: Store) {
    let (journal, one) = (store.start().await, writer("one"));
    let large = task("large", "COMPLETED", 5, &"é".repeat(3 << 20));
    let streamed = sent("ann", "streamed", vec![whole(&task("streamed", "WORKING", 0, "A"))]);
    journal.write(&one, [sent("ann", "large", vec![whole(&large)]), streamed]).await;
    journal.write(&one, [change("streamed", vec![chunk("B"), chunk("C")])]).await;
    journal.write(&one, [change("streamed", vec![chunk("D"), update("COMPLETED")])]).await;
    drop(journal);

    let journal = store.start().await;
    assert!(journal.find("large").await == large);
    let parts = ["A", "B", "C", "D"].map(|text| json!({"text": text}));
    assert_eq!(journal.find("streamed").await["artifacts"][0]["parts"], json!(parts));
    let old = Reader { dialect: Dialect::Jsonrpc03.into(), ..reader("ann") };
    assert_eq!(journal.find_as(old, "streamed").await["status"]["state"], "completed");
    let query = TaskQuery { reader: Some(reader("ann")), task: bytes("streamed") };
    let found = journal.broker.clone().find_task(query).await.unwrap().into_inner();
    assert_eq!((found.has_ended, &*found.replica, found.run), (true, "one", 1));

    let fetched = task("streamed", "COMPLETED", 1, "ABCD");
    journal.write(&one, [change("streamed", vec![whole(&fetched)])]).await;
    assert_eq!((journal.find("streamed").await, store.count("chunks")), (fetched, 2));
}

async fn a_task_is_shown_only_in_its_scope_and_as_far_as_it_is_visible(store: Store) {
    let journal = store.start().await;
    let names = ["unchecked", "hidden", "readable", "listed"];
    let changes =
        (0..).zip(names).map(|(visibility, id)| Change { visibility, ..simple(id, "COMPLETED") });
    journal.write(&writer("one"), changes).await;
    for (id, is_shown) in names.into_iter().zip([false, false, true, true]) {
        assert_eq!(journal.find(id).await.is_object(), is_shown, "{id}");
    }
    assert_eq!(journal.list(all_of("ann")).await, ["listed"]);
    assert_eq!(journal.counts().await, AgentRecords { tasks: 4, hidden: 1, ..Default::default() });
    for other in ["bob", ""] {
        assert_eq!(journal.find_as(reader(other), "listed").await, Value::Null);
        assert!(journal.list(all_of(other)).await.is_empty());
        assert!(
            journal.list(ListQuery { context: bytes("talk"), ..all_of(other) }).await.is_empty()
        );
    }
    let mut other = store.client(journal.address, &kynomesh_trust::broker_name("other"));
    let reader = Some(Reader { agent: "other".into(), ..reader("ann") });
    let found = other.find_task(TaskQuery { reader, task: bytes("listed") }).await.unwrap();
    assert_eq!(found.into_inner(), FoundTask::default());
}

async fn a_telling_header_hides_everything_from_readers_that_have_it(store: Store) {
    let journal = store.start().await;
    let hidden = |telling_headers| Change {
        visibility: Visibility::Hidden.into(),
        telling_headers,
        ..simple("hidden", "COMPLETED")
    };
    journal.write(&writer("one"), [simple("t", "COMPLETED"), hidden(vec!["X-User".into()])]).await;
    let with = |header: &str| Reader { headers: vec![header.into()], ..reader("ann") };
    assert!(journal.find_as(with("accept"), "t").await.is_object());
    assert!(journal.find_as(with("x-user"), "t").await.is_null());
    assert!(
        journal.list(ListQuery { reader: Some(with("x-user")), ..all_of("ann") }).await.is_empty()
    );

    journal.write(&writer("one"), [hidden((0..300).map(|it| format!("x-{it}")).collect())]).await;
    assert!(journal.find_as(with("x-299"), "t").await.is_null());
    assert_eq!(store.count("telling_headers"), 2);
    store.alter("UPDATE telling_headers SET expires = 1");
    assert!(journal.find_as(with("x-user"), "t").await.is_object());
}

async fn lists_are_filtered_paged_and_counted(store: Store) {
    let journal = store.start().await;
    let writers = [writer("one"), writer("two"), Writer { run: 2, ..writer("one") }];
    // Pairs of tasks have the same time.
    for number in 0..60 {
        let (id, state) =
            (number.to_string(), ["COMPLETED", "WORKING"][usize::from(number % 4 == 0)]);
        let change = sent("ann", &id, vec![whole(&task(&id, state, number / 2, "text"))]);
        let context = bytes(["talk", "aside"][usize::from(number % 5 == 0)]);
        journal.write(&writers[number as usize % 3], [Change { context, ..change }]).await;
    }
    let all = ListQuery { page_size: 7, ..all_of("ann") };
    let since_micros = (1_767_225_600 + 20) * 1_000_000;
    type Filter = fn(&u32) -> bool;
    let cases: [(ListQuery, Filter); 7] = [
        (all.clone(), |_| true),
        (ListQuery { state: 2, ..all.clone() }, |it| it % 4 == 0),
        (ListQuery { context: bytes("aside"), ..all.clone() }, |it| it % 5 == 0),
        (ListQuery { since_micros, ..all.clone() }, |it| *it >= 40),
        (ListQuery { since_micros, context: bytes("aside"), state: 3, ..all.clone() }, |it| {
            [45, 50, 55].contains(it)
        }),
        (ListQuery { of: Some(Of::Run(writers[2].clone())), ..all.clone() }, |it| it % 3 == 2),
        (ListQuery { of: Some(Of::Gone(true)), ..all.clone() }, |it| it % 3 == 0),
    ];
    for (query, is_wanted) in cases {
        let wanted: Vec<_> = (0..60).rev().filter(is_wanted).map(|it| it.to_string()).collect();
        assert_eq!(journal.list(query.clone()).await, wanted, "{query:?}");
    }

    let mut broker = journal.broker.clone();
    let page = broker.list_tasks(all).await.unwrap().into_inner();
    assert_eq!(page.tasks.len(), 7);
    assert!(serde_json::from_slice::<Value>(&page.tasks[0]).unwrap()["artifacts"][0].is_null());
    for (scope, page_token) in [("bob", page.next_page_token), ("ann", "0123".into())] {
        let refusal = broker.list_tasks(ListQuery { page_token, ..all_of(scope) }).await;
        assert_eq!(refusal.unwrap_err().code(), Code::InvalidArgument);
    }
}

async fn a_restarted_broker_gets_its_unfinished_tasks(store: Store) {
    let journal = store.start().await;
    let waiting = simple("waiting", "INPUT_REQUIRED");
    let working = (0..700).map(|number| simple(&number.to_string(), "WORKING"));
    journal.write(&writer("one"), working.chain([simple("done", "FAILED"), waiting.clone()])).await;
    journal.write(&writer("two"), [simple("elsewhere", "WORKING")]).await;
    let listed = journal.broker.clone().list_unfinished(Writer { run: 2, ..writer("one") }).await;
    let tasks = listed.unwrap().into_inner().tasks;
    let Change { task, context, sender, visibility, .. } = waiting;
    assert_eq!(tasks[0], UnfinishedTask { task, context, sender, visibility, is_waiting: true });
    assert_eq!((tasks.len(), &tasks[700].task, tasks[700].is_waiting), (701, &bytes("0"), false));
}

async fn each_call_needs_the_right_certificate(store: Store) {
    let journal = store.start().await;
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let mut roots = rustls::RootCertStore::empty();
    let authority = store.config.identity.0.join(kynomesh_trust::CA_FILE);
    roots.add(rustls::pki_types::pem::PemObject::from_pem_file(authority).unwrap()).unwrap();
    let anonymous =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let anonymous = anonymous.unwrap().with_root_certificates(roots).with_no_client_auth();
    let plain = JournalClient::connect(format!("http://{}", journal.address)).await.unwrap();
    let other = store.client(journal.address, &kynomesh_trust::broker_name("other"));
    let (denied, unknown) = (Code::PermissionDenied, Code::Unauthenticated);
    for (mut client, as_broker, as_daemon) in [
        (journal.broker.clone(), Code::Ok, denied),
        (journal.daemon.clone(), denied, Code::Ok),
        (other, denied, denied),
        (client(journal.address, anonymous), unknown, unknown),
        (plain, unknown, unknown),
    ] {
        let owners = OwnersQuery { agent: AGENT.into(), ..Default::default() };
        let refusals = [
            commit(&client, batch(&writer("one"), [])).await.err(),
            client
                .find_task(TaskQuery { reader: Some(reader("ann")), task: bytes("t") })
                .await
                .err(),
            client.list_tasks(all_of("ann")).await.err(),
            client.list_unfinished(writer("one")).await.err(),
            client.find_owners(owners).await.err(),
            client.sync(SetReplicas::default()).await.err(),
        ];
        let codes = refusals.map(|refusal| refusal.map_or(Code::Ok, |it| it.code()));
        assert_eq!((&codes[..5], codes[5]), (&[as_broker; 5][..], as_daemon));
    }
}
