//! A broker that is frozen, killed or restarted keeps no slot and no lead.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// With `perCaller` there is always a leader. Returns its number, once it has the whole cap.
async fn led_group(brokers: usize, cap: u32) -> (Group, usize) {
    let limit = json!({"maxInFlight": cap, "perCaller": {"maxInFlight": cap}});
    let (group, mut leader) = (Group::with(brokers, limit, &[]).await, None);
    until("a leader", async || {
        let shares = group.metric("broker_max_inflight_requests").await;
        leader = shares.iter().position(|it| *it == f64::from(cap));
        leader.is_some()
    })
    .await;
    (group, leader.unwrap())
}

/// Calls until one is admitted, which then runs on. A read is served by the replica that gets it.
async fn until_admitted(group: &mut Group, broker: usize) -> (Pending, Exchange) {
    let (broker, agent) = (&group.brokers[broker], &mut group.agents[broker]);
    let calling = async {
        loop {
            let mut call = start(broker.get("/rest/extendedAgentCard"));
            tokio::select! {
                () = call.until_answered() => sleep(Duration::from_millis(50)).await,
                exchange = agent.next() => return (call, exchange),
            }
        }
    };
    soon("a slot", calling).await
}

#[tokio::test]
async fn the_slots_that_a_frozen_broker_has_borrowed_come_back() {
    let (mut group, leader) = led_group(2, 2).await;
    let mut calls = Vec::new();
    for _ in 0..2 {
        calls.push(until_admitted(&mut group, 1 - leader).await);
    }
    group.brokers[1 - leader].process.signal(Signal::STOP);
    let frozen_at = Instant::now();
    for _ in 0..2 {
        calls.push(until_admitted(&mut group, leader).await);
    }
    println!("the slots were back after {:.1?}", frozen_at.elapsed());
}

async fn the_others_divide_the_cap_with_no_daemon(signal: Signal, restarts: bool) {
    let (mut group, leader) = led_group(3, 5).await;
    group.daemon.signal(Signal::KILL);
    group.brokers[leader].process.signal(signal);
    let stopped_at = Instant::now();
    if restarts {
        group.restart(leader).await;
    }
    // No call is made meanwhile, so none can be what starts the wait.
    let others = [(leader + 1) % 3, (leader + 2) % 3];
    let share =
        async |broker: usize| group.brokers[broker].metric("broker_max_inflight_requests").await;
    until("the whole cap", async || share(others[0]).await + share(others[1]).await == 5.0).await;
    println!("the cap was divided after {:.1?}", stopped_at.elapsed());
    for broker in others {
        until_admitted(&mut group, broker).await;
    }
}

#[tokio::test]
async fn a_leader_that_is_dead_frozen_or_restarted_loses_the_cap_while_the_daemon_is_down() {
    tokio::join!(
        the_others_divide_the_cap_with_no_daemon(Signal::KILL, false),
        the_others_divide_the_cap_with_no_daemon(Signal::KILL, true),
        the_others_divide_the_cap_with_no_daemon(Signal::STOP, false),
    );
}
