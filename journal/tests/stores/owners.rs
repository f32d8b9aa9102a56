//! Whose a private task or context is.

use std::time::Duration;

use futures::future::join_all;
use kynomesh_proto::journal::{
    Ownership::{Caller, Other, Unknown},
    *,
};

use crate::{messages::*, support::*};

crate::on_both_stores!(
    an_owner_stays_the_first_and_outlives_the_retention,
    of_many_claims_to_a_context_one_wins,
    a_flood_of_one_callers_tasks_pushes_out_only_its_own,
    the_owners_of_many_callers_stay_within_their_bound,
);

async fn ask(journal: &Journal, query: OwnersQuery) -> [Ownership; 2] {
    let owners = journal.broker.clone().find_owners(query).await.unwrap().into_inner();
    [owners.tasks().next().unwrap(), owners.context()]
}

async fn an_owner_stays_the_first_and_outlives_the_retention(mut store: Store) {
    store.config.settings.retention = Duration::from_secs(1);
    let journal = store.start().await;
    let changes = [private("ann", "t"), private("bob", "t"), simple("open", "COMPLETED")];
    journal.write(&writer("one"), changes).await;
    until("the expiry", async || journal.counts().await.tasks == 0).await;
    assert_eq!(ask(&journal, owners_of("ann", "t")).await, [Caller; 2]);
    assert_eq!(ask(&journal, owners_of("bob", "t")).await, [Other; 2]);
    assert_eq!(ask(&journal, owners_of("ann", "open")).await, [Unknown; 2]);
}

async fn of_many_claims_to_a_context_one_wins(store: Store) {
    let journals = store.start_two().await;
    let claims = (0..20).map(|number: usize| {
        let query = OwnersQuery { claims_context: true, ..owners_of(&number.to_string(), "talk") };
        ask(&journals[number % 2], query)
    });
    let answers = join_all(claims).await;
    let count = |context| answers.iter().filter(|it| **it == [Unknown, context]).count();
    assert_eq!((count(Caller), count(Other)), (1, 19));
}

/// A store of this size keeps 1,024 owners, and 256 of one caller.
async fn start_small(store: &mut Store) -> Journal {
    store.config.settings.max_bytes = 1 << 20;
    store.start().await
}

async fn a_flood_of_one_callers_tasks_pushes_out_only_its_own(mut store: Store) {
    let journal = start_small(&mut store).await;
    let tasks = |caller, count| (0..count).map(move |it| private(caller, &format!("{caller}{it}")));
    journal.write(&writer("one"), tasks("ann", 120).chain(tasks("bob", 600))).await;
    assert_eq!(ask(&journal, owners_of("ann", "ann0")).await, [Caller; 2]);
    assert_eq!(ask(&journal, owners_of("bob", "bob0")).await, [Unknown; 2]);
    assert_eq!(ask(&journal, owners_of("bob", "bob599")).await, [Caller; 2]);
    assert_eq!(store.count("owners"), 240 + 256);
}

async fn the_owners_of_many_callers_stay_within_their_bound(mut store: Store) {
    let journal = start_small(&mut store).await;
    let others = (0..700).map(|number| private(&(number % 10).to_string(), &number.to_string()));
    journal.write(&writer("one"), [private("ann", "t")].into_iter().chain(others)).await;
    assert!((1000..=1024).contains(&store.count("owners")));
    assert_eq!(ask(&journal, owners_of("ann", "t")).await, [Caller; 2]);
}
