//! The journal inside a broker, and the sample of each version of its store.

use std::{fs, path::Path, time::Duration};

use hyper_util::rt::TokioIo;
use kynomesh_journal::{Settings, StartError, embed};
use kynomesh_proto::journal::{journal_client::JournalClient, *};
use tonic::transport::Endpoint;

use crate::{messages::*, support::*};

fn start_embedded(directory: &Path) -> Result<Client, StartError> {
    let streams = embed(directory, Settings::default())?;
    let connect = tower::service_fn(move |_| {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        std::future::ready(streams.send(theirs).map(|()| TokioIo::new(ours)))
    });
    let endpoint = Endpoint::from_static("http://journal");
    Ok(JournalClient::new(endpoint.connect_with_connector_lazy(connect)))
}

#[tokio::test]
async fn an_embedded_journal_has_its_directory_to_itself_until_it_is_dropped() {
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("new/journal");
    let first = start_embedded(&directory).unwrap();
    commit(&first, batch(&writer("one"), [simple("t", "COMPLETED")])).await.unwrap();
    assert!(matches!(start_embedded(&directory), Err(StartError::InUse(_))));
    drop(first);

    let mut second = None;
    until("the directory", async || {
        second = start_embedded(&directory).ok();
        second.is_some()
    })
    .await;
    let found = second
        .unwrap()
        .find_task(TaskQuery { reader: Some(reader("ann")), task: bytes("t") })
        .await;
    assert!(found.unwrap().into_inner().has_ended);
}

#[tokio::test]
async fn a_store_of_version_1_opens_whole() {
    let mut store = Store::sqlite();
    store.config.settings.retention = Duration::MAX;
    let sample =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/compatibility/samples/journal-1.db");
    fs::create_dir(store.directory()).unwrap();
    fs::copy(sample, store.directory().join("journal.db")).unwrap();
    fs::write(&store.config.key_file, "the key of the sample, which is no secret").unwrap();
    let mut journal = store.start().await;

    assert_eq!(journal.find("done").await, task("done", "COMPLETED", 0, "text"));
    assert_eq!(journal.state("lost").await, "FAILED REPLICA_LOST");
    assert_eq!(journal.find("running").await["artifacts"][0]["parts"][1]["text"], "more");
    assert_eq!(journal.list(all_of("ann")).await, ["lost", "running", "done"]);
    let told_apart = Reader { headers: vec!["x-user".into()], ..reader("ann") };
    assert!(journal.find_as(told_apart, "done").await.is_null());
    let owners = journal.broker.find_owners(owners_of("ann", "done")).await.unwrap().into_inner();
    assert_eq!(
        (owners.tasks().next(), owners.context()),
        (Some(Ownership::Caller), Ownership::Caller)
    );

    // The running task has a webhook whose URL is malformed.
    let change = Change { number: u64::MAX, ..lost("running") };
    journal.write(&writer("one"), [change]).await;
    until("its webhook", async || journal.counts().await.undelivered == 1).await;
    let counts = journal.counts().await;
    assert_eq!((counts.tasks, counts.hidden, counts.replica_lost), (4, 1, 2));
}
