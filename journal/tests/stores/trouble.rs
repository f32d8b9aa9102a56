//! Stores that cannot be used, and what their files give away.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use kynomesh_journal::Storage;
use kynomesh_proto::journal::*;
use tonic::Code;

use crate::{messages::*, support::*};

crate::on_both_stores!(
    a_newer_store_is_refused_and_left_alone,
    another_key_is_refused,
    a_record_that_was_moved_to_another_row_is_not_shown,
    a_full_store_is_reported_and_still_read,
    nothing_is_readable_in_the_files,
);

/// Also checks that the process still serves.
async fn assert_refuses(journal: &Journal, cause: &str) {
    let refusal = commit(&journal.broker, batch(&writer("one"), [simple("new", "WORKING")])).await;
    let refusal = refusal.unwrap_err();
    assert!(refusal.code() == Code::Unavailable && refusal.message().contains(cause), "{refusal}");
    let problem = journal.status().await.problem;
    assert!(problem.contains(cause), "{problem}");
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let health = client.get(format!("http://{}/healthz", journal.address)).send().await;
    assert_eq!(health.unwrap().status(), 200);
}

async fn assert_recovers(journal: &Journal) {
    until("the store", async || journal.status().await.problem.is_empty()).await;
    let query = || TaskQuery { reader: Some(reader("ann")), task: bytes("t") };
    until("a read", async || journal.broker.clone().find_task(query()).await.is_ok()).await;
    assert_eq!(journal.state("t").await, "COMPLETED");
    journal.write(&writer("one"), [simple("later", "COMPLETED")]).await;
}

async fn start_with_task(store: &Store) -> Journal {
    let journal = store.start().await;
    journal.write(&writer("one"), [simple("t", "COMPLETED")]).await;
    journal
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => files(&path),
        false => [(path.clone(), fs::read(path).unwrap_or_default())].into(),
    };
    paths.flat_map(read).collect()
}

async fn a_newer_store_is_refused_and_left_alone(store: Store) {
    let running = start_with_task(&store).await;
    store.alter("UPDATE meta SET version = 99");
    assert_refuses(&running, "version 99, from a newer release").await;
    drop(running);
    let journal = store.start().await;
    assert_refuses(&journal, "version 99, from a newer release").await;
    assert_eq!((store.count("tasks"), store.count("meta WHERE version = 99")), (1, 1));
    store.alter("UPDATE meta SET version = 1");
    assert_recovers(&journal).await;
}

async fn another_key_is_refused(store: Store) {
    drop(start_with_task(&store).await);
    let key = fs::read(&store.config.key_file).unwrap();
    fs::write(&store.config.key_file, [1; 32]).unwrap();
    let journal = store.start().await;
    assert_refuses(&journal, "made with another key").await;
    fs::write(&store.config.key_file, key).unwrap();
    assert_recovers(&journal).await;
}

async fn a_record_that_was_moved_to_another_row_is_not_shown(store: Store) {
    let journal = start_with_task(&store).await;
    journal.write(&writer("one"), [private("bob", "bobs")]).await;
    store.alter("UPDATE chunks SET sealed = (SELECT sealed FROM chunks ORDER BY id DESC LIMIT 1)");
    let query = TaskQuery { reader: Some(reader("ann")), task: bytes("t") };
    assert_eq!(
        journal.broker.clone().find_task(query).await.unwrap_err().code(),
        Code::Unavailable
    );
    assert!(journal.status().await.problem.contains("damaged (a record was altered)"));
    assert!(journal.find_as(reader("bob"), "bobs").await.is_object());
}

/// Each database is made to give the error that it gives for a full disk.
async fn a_full_store_is_reported_and_still_read(mut store: Store) {
    store.config.settings.max_bytes = 1 << 20;
    let journal = start_with_task(&store).await;
    store.alter(match store.database {
        Some(_) => {
            "CREATE FUNCTION filler() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
             CREATE TRIGGER filler BEFORE INSERT ON replicas EXECUTE FUNCTION filler()"
        }
        None => {
            "CREATE TABLE filler (bytes); CREATE TRIGGER filler BEFORE INSERT ON replicas
             BEGIN INSERT INTO filler VALUES (zeroblob(2000000)); END"
        }
    });
    assert_refuses(&journal, "it is full").await;
    assert_eq!(journal.state("t").await, "COMPLETED");
    store.alter(if store.database.is_some() {
        "DROP FUNCTION filler CASCADE"
    } else {
        "DROP TRIGGER filler"
    });
    assert_recovers(&journal).await;
}

async fn nothing_is_readable_in_the_files(store: Store) {
    let (journal, id) = (store.start().await, "zebra-task");
    let (token, authorization) = ("zebra-token".into(), "zebra-authorization".into());
    let mut change = Change {
        context: bytes("zebra-context"),
        pieces: vec![whole(&task(id, "WORKING", 0, "zebra-text"))],
        webhooks: vec![WebhookChange { token, authorization, ..webhook("zebra-id", "zebra-url") }],
        visibility: Visibility::Hidden.into(),
        telling_headers: vec!["zebra-header".into()],
        ..private("zebra-caller", id)
    };
    change.sender.as_mut().unwrap().query = bytes("zebra-query");
    journal.write(&writer("zebra-replica"), [change, lost(id)]).await;
    assert_eq!(journal.counts().await.replica_lost, 1);
    store.database.as_ref().map(|database| database.sql("CHECKPOINT"));

    let files = files(&store.directory());
    let holding = |word: &str| {
        let holds = |bytes| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        files.iter().filter(|(_, bytes)| holds(bytes)).map(|(path, _)| path).collect::<Vec<_>>()
    };
    assert!(holding("zebra").is_empty(), "{:?}", holding("zebra"));
    assert!(!holding("telling_headers").is_empty());
    if store.database.is_none() {
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert!(files.keys().chain([&store.config.key_file]).all(|path| mode(path) == 0o600));
        assert_eq!(mode(&store.directory()), 0o700);
    }
}

#[tokio::test]
async fn a_damaged_or_foreign_file_is_left_as_it_is_until_a_backup_is_restored() {
    let (source, backup) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let (_running, backup) = (start_with_task(&source).await, backup.path().join("backup"));
    kynomesh_journal::back_up(&source.directory(), &backup).unwrap();
    let error = kynomesh_journal::back_up(&source.directory(), &backup).unwrap_err();
    assert!(error.to_string().contains("that file exists"), "{error}");

    let (good, foreign) = (fs::read(&backup).unwrap(), backup.with_file_name("foreign"));
    rusqlite::Connection::open(&foreign).unwrap().execute("CREATE TABLE notes (a)", []).unwrap();
    let cut_short = good[..good.len() / 2].to_vec();
    for bad in [vec![b'x'; 9000], cut_short, fs::read(foreign).unwrap()] {
        let mut store = Store::sqlite();
        store.config.key_file = source.config.key_file.clone();
        let file = store.directory().join("journal.db");
        fs::create_dir(store.directory()).unwrap();
        fs::write(&file, &bad).unwrap();
        let journal = store.start().await;
        assert_refuses(&journal, "it is damaged").await;
        assert!(fs::read(&file).unwrap() == bad);
        fs::copy(&backup, file.with_extension("new")).unwrap();
        fs::rename(file.with_extension("new"), &file).unwrap();
        assert_recovers(&journal).await;
    }
}

#[tokio::test]
async fn no_key_is_made_for_a_store_that_has_lost_its_own() {
    let store = Store::sqlite();
    drop(start_with_task(&store).await);
    fs::remove_file(&store.config.key_file).unwrap();
    assert_refuses(&store.start().await, "only with its own key").await;
    assert!(!store.config.key_file.exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make journal-postgres"]
async fn a_crash_of_postgres_is_survived() {
    let store = Store::postgres();
    let (journal, database) = (start_with_task(&store).await, store.database.as_ref().unwrap());
    database.stop();
    assert_refuses(&journal, "error connecting to server").await;
    database.start();
    assert_recovers(&journal).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make journal-postgres"]
async fn sets_in_one_postgres_see_nothing_of_each_other() {
    let mut store = Store::postgres();
    let first = start_with_task(&store).await;
    for (namespace, set) in [("other", "team"), ("test", "Another \"team\"")] {
        (store.config.namespace, store.config.set) = (namespace.into(), set.into());
        let journal = store.start().await;
        assert!(journal.find("t").await.is_null());
        journal.write(&writer("one"), [simple("t", "CANCELED")]).await;
    }
    assert_eq!(first.state("t").await, "COMPLETED");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make journal-postgres"]
async fn the_certificate_of_postgres_is_checked_as_the_url_says() {
    let mut store = Store::postgres();
    let url = store.database.as_ref().unwrap().url();
    let (base, _) = url.split_once('?').unwrap();
    let stranger = store.config.identity.0.join(kynomesh_trust::CA_FILE);
    let by_name = url.replace("127.0.0.1", "localhost") + "&hostaddr=127.0.0.1";
    for (url, problem) in [
        (base.to_owned(), ""),
        (format!("{base}?sslmode=require"), ""),
        (format!("{base}?sslmode=disable"), "no encryption"),
        (format!("{base}?sslmode=verify-full"), "invalid peer certificate"),
        (format!("{base}?sslmode=require&sslrootcert={}", stranger.display()), "invalid peer"),
        (by_name.replace("verify-full", "verify-ca"), ""),
        (by_name, "not valid for name"),
    ] {
        store.config.storage = Storage::Postgres(url.clone());
        let found = store.start().await.status().await.problem;
        assert!(
            found.contains(problem) && found.is_empty() == problem.is_empty(),
            "{url}: {found}"
        );
    }
}
