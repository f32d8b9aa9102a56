//! Calls that arrive at random, at a rate that rises and falls.

use std::{cell::Cell, rc::Rc, time::Duration};

use a2a::{Message, Part, Role, TaskState};
use reqwest::Client;
use tokio::{
    task,
    time::{Instant, sleep_until},
};

use crate::sample_agent::send;

/// Of one rise and fall.
pub(super) const PERIOD: Duration = Duration::from_secs(180);
/// Calls a second, at these seconds of each period.
const WAVE: [(f64, f64); 6] =
    [(0.0, 5.0), (5.0, 5.0), (15.0, 60.0), (60.0, 60.0), (70.0, 5.0), (180.0, 5.0)];
/// Each call takes four descriptors of this process, and some systems allow only 1,024.
const MOST_IN_FLIGHT: u64 = 150;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) rate: f64,
    pub(super) sent: u64,
    pub(super) answered: u64,
    pub(super) failed: u64,
}

#[derive(Clone)]
pub(super) struct Load(Rc<(Client, String, Cell<Tally>)>);

impl Load {
    pub(super) fn new(client: Client, url: String) -> Self {
        Self(Rc::new((client, url, Cell::default())))
    }

    pub(super) fn tally(&self) -> Tally {
        self.0.2.get()
    }

    pub(super) async fn run(&self) {
        let began = Instant::now();
        let mut next = began;
        loop {
            let rate = rate((next - began).as_secs_f64() % PERIOD.as_secs_f64());
            let tally = self.tally();
            let has_room = tally.sent - tally.answered - tally.failed < MOST_IN_FLIGHT;
            self.0.2.set(Tally { rate, sent: tally.sent + u64::from(has_room), ..tally });
            if has_room {
                task::spawn_local(self.clone().call());
            }
            next += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate);
            sleep_until(next).await;
        }
    }

    async fn call(self) {
        let (client, url, tally) = &*self.0;
        let task = send(client, url, Message::new(Role::User, vec![Part::text("hello")])).await;
        tally.update(|tally| {
            match task.is_ok_and(|task| task.status.state == TaskState::Completed) {
                true => Tally { answered: tally.answered + 1, ..tally },
                false => Tally { failed: tally.failed + 1, ..tally },
            }
        });
    }
}

fn rate(second: f64) -> f64 {
    let leg = WAVE.array_windows().find(|[_, (end, _)]| second < *end);
    leg.map_or(WAVE[0].1, |[(start, from), (end, to)]| {
        from + (to - from) * (second - start) / (end - start)
    })
}
