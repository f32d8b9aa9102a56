use tokio::time::advance;

use super::*;

const HOLD: Duration = Duration::from_secs(900);
const SECOND: Duration = Duration::from_secs(1);

/// The table of an agent that has proved to be one-shot.
fn one_shot() -> TaskTable {
    let table = TaskTable::new(HOLD);
    table.set_idle_rule(&Plan::default());
    table
}

/// A send whose reply has shown this task, in the context with the next number.
fn reply(table: &TaskTable, task: u64, outcome: Outcome) {
    table.own(IdHash(task));
    table.use_context(IdHash(task + 1));
    table.caller_saw(IdHash(task), Some(IdHash(task + 1)), outcome);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_is_live_until_it_ends_or_has_been_unused_for_the_hold() {
    let table = one_shot();
    [10, 20, 30].into_iter().for_each(|task| reply(&table, task, Outcome::Interrupted));
    advance(HOLD - SECOND).await;
    assert_eq!(table.live_conversations(), 3);
    reply(&table, 10, Outcome::Done);
    reply(&table, 20, Outcome::Running);
    assert_eq!(table.live_conversations(), 2);
    advance(SECOND).await;
    assert_eq!(table.live_conversations(), 1);
    advance(HOLD).await;
    table.expire();
    assert_eq!((table.has_live_conversation(), table.waiting_tasks()), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn a_one_shot_agents_idle_contexts_are_live_only_once_a_caller_has_returned_to_one() {
    let table = one_shot();
    reply(&table, 10, Outcome::Done);
    table.own_new_context(IdHash(21));
    table.begin_send(IdHash(21));
    reply(&table, 20, Outcome::Done);
    assert_eq!(table.live_conversations(), 0);
    table.set_idle_rule(&Plan { callers_return: true, ..Plan::default() });
    assert_eq!((table.live_conversations(), table.has_seen_callers_return()), (2, false));
    table.set_idle_rule(&Plan::default());

    table.begin_send(IdHash(21));
    assert_eq!((table.live_conversations(), table.has_seen_callers_return()), (2, true));
    advance(HOLD).await;
    assert_eq!(table.live_conversations(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_nobody_has_fetched_is_live_for_a_minute() {
    let table = TaskTable::new(HOLD);
    let _seen = [10, 20, 30].map(|task| table.add_running(IdHash(task), None));
    table.caller_saw(IdHash(10), None, Outcome::Done);
    [10, 20, 30].into_iter().for_each(|task| table.stop_running(IdHash(task), Outcome::Done));
    table.caller_saw(IdHash(20), None, Outcome::Done);
    for (wait, expected) in [(9, (1, 1)), (1, (1, 0)), (50, (0, 0))] {
        advance(wait * SECOND).await;
        assert_eq!((table.live_conversations(), table.background_tasks()), expected);
    }
}

#[test]
fn the_tasks_of_one_context_are_one_conversation_and_a_shared_store_has_none() {
    for (hold, live) in [(HOLD, 1), (Duration::ZERO, 0)] {
        let table = TaskTable::new(hold);
        let _seen = table.add_running(IdHash(5), Some(IdHash(11)));
        reply(&table, 10, Outcome::Interrupted);
        table.begin_send(IdHash(11));
        assert_eq!((table.end_conversations(), table.live_conversations()), (live, 0));
    }
}

#[test]
fn a_flood_of_one_shot_calls_pushes_out_no_live_conversation() {
    let table = TaskTable::new(HOLD);
    reply(&table, 10, Outcome::Interrupted);
    reply(&table, 20, Outcome::Done);
    table.begin_send(IdHash(21));
    (50..limits::OWNED_IDS as u64).for_each(|call| reply(&table, 2 * call, Outcome::Done));
    assert_eq!([10, 11, 20, 21].map(|id| table.owns(IdHash(id))), [true, true, false, true]);
    let live: Vec<_> = table.tables.lock().live(HOLD).collect();
    assert!(live.contains(&IdHash(11)) && live.contains(&IdHash(21)));
}

#[test]
fn a_first_message_is_live_before_any_plan_and_with_never_not_even_a_second() {
    let table = TaskTable::new(HOLD);
    reply(&table, 10, Outcome::Done);
    assert_eq!(table.live_conversations(), 1);
    table.set_idle_rule(&Plan { never_holds_idle: true, ..Plan::default() });
    table.begin_send(IdHash(11));
    assert_eq!(table.live_conversations(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_context_is_idle_only_from_the_end_of_its_task() {
    let table = TaskTable::new(HOLD);
    reply(&table, 10, Outcome::Running);
    let _seen = table.add_running(IdHash(10), Some(IdHash(11)));
    advance(2 * HOLD).await;
    table.stop_running(IdHash(10), Outcome::Done);
    advance(HOLD - SECOND).await;
    assert_eq!(table.live_conversations(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_context_is_abandoned_once_after_five_minutes_with_no_use_and_no_task() {
    let table = TaskTable::new(HOLD);
    [10, 20, 30].into_iter().for_each(|task| reply(&table, task, Outcome::Done));
    let _seen = table.add_running(IdHash(30), Some(IdHash(31)));
    let mut counts = Vec::new();
    for minute in 0..12 {
        if minute == 2 {
            reply(&table, 20, Outcome::Done);
        }
        advance(SECOND).await;
        table.expire();
        counts.push(table.abandoned_contexts());
        advance(60 * SECOND).await;
    }
    assert_eq!(counts, [0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_replica_finds_a_hundred_abandoned_contexts_in_five_minutes() {
    let table = TaskTable::new(HOLD);
    for minute in 0..6 {
        (0..5000).for_each(|call| reply(&table, 2 * (5000 * minute + call), Outcome::Done));
        table.expire();
        advance(60 * SECOND).await;
    }
    assert_eq!(table.abandoned_contexts(), 100);
}
