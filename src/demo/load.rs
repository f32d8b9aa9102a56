//! Calls that arrive at random, at a rate that rises and falls.

use std::{cell::Cell, rc::Rc, time::Duration};

use a2a::{Message, Part, Role, TaskState};
use kynomesh_sample_agent::send;
use reqwest::Client;
use tokio::{
    task,
    time::{Instant, sleep_until},
};

/// The length of one rise and fall.
pub(super) const PERIOD: Duration = Duration::from_secs(180);
/// Calls a second, at these seconds of each period.
const WAVE: [(f64, f64); 6] =
    [(0.0, 5.0), (5.0, 5.0), (15.0, 60.0), (60.0, 60.0), (70.0, 5.0), (180.0, 5.0)];
/// Each call uses four file descriptors of this process, and some systems allow only 1,024.
const MAX_IN_FLIGHT: u64 = 150;

#[derive(Clone, Copy, Default)]
pub(super) struct LoadStats {
    pub(super) rate: f64,
    pub(super) sent: u64,
    pub(super) answered: u64,
    pub(super) failed: u64,
}

#[derive(Clone)]
pub(super) struct LoadGenerator(Rc<(Client, String, Cell<LoadStats>)>);

impl LoadGenerator {
    pub(super) fn new(client: Client, url: String) -> Self {
        Self(Rc::new((client, url, Cell::default())))
    }

    pub(super) fn stats(&self) -> LoadStats {
        self.0.2.get()
    }

    pub(super) async fn run(&self) {
        let began = Instant::now();
        let mut next = began;
        loop {
            let rate = rate((next - began).as_secs_f64() % PERIOD.as_secs_f64());
            let stats = self.stats();
            let has_room = stats.sent - stats.answered - stats.failed < MAX_IN_FLIGHT;
            self.0.2.set(LoadStats { rate, sent: stats.sent + u64::from(has_room), ..stats });
            if has_room {
                task::spawn_local(self.clone().call());
            }
            next += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate);
            sleep_until(next).await;
        }
    }

    async fn call(self) {
        let (client, url, stats) = &*self.0;
        let task = send(client, url, Message::new(Role::User, vec![Part::text("hello")])).await;
        stats.update(|stats| {
            match task.is_ok_and(|task| task.status.state == TaskState::Completed) {
                true => LoadStats { answered: stats.answered + 1, ..stats },
                false => LoadStats { failed: stats.failed + 1, ..stats },
            }
        });
    }
}

fn rate(second: f64) -> f64 {
    let segment = WAVE.array_windows().find(|[_, (end, _)]| second < *end);
    segment.map_or(WAVE[0].1, |[(start, from), (end, to)]| {
        from + (to - from) * (second - start) / (end - start)
    })
}
