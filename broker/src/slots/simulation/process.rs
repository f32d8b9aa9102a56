//! A process that can be frozen, cut off and killed, and the way of a message between two.

use std::{rc::Rc, time::Duration};

use futures::future::LocalBoxFuture;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{LocalSet, spawn_local},
    time::sleep,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Running,
    Frozen,
    /// It runs, and no message reaches it or leaves it. Nothing is reset.
    CutOff,
    Killed,
}

pub(super) struct Process {
    pub(super) state: watch::Sender<State>,
    latency: Duration,
    new_tasks: mpsc::UnboundedSender<LocalBoxFuture<'static, ()>>,
}

impl Process {
    /// Its tasks, and those that they spawn, are polled only while it is not frozen.
    pub(super) fn start(latency: Duration) -> Rc<Self> {
        let ((state, mut changes), (new_tasks, mut inbox)) =
            (watch::channel(State::Running), mpsc::unbounded_channel());
        spawn_local(async move {
            let tasks = LocalSet::new();
            while changes
                .wait_for(|it| *it != State::Frozen)
                .await
                .is_ok_and(|it| *it != State::Killed)
            {
                let run = tasks.run_until(async {
                    while let Some(task) = inbox.recv().await {
                        spawn_local(task);
                    }
                });
                tokio::select! {
                    biased;
                    _ = changes.changed() => {}
                    () = run => return,
                }
            }
        });
        Rc::new(Self { state, latency, new_tasks })
    }

    pub(super) fn is(&self, state: State) -> bool {
        *self.state.borrow() == state
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let _ = self.new_tasks.send(Box::pin(task));
    }
}

/// A connection from the first process to the second.
#[derive(Clone)]
pub(super) struct Link(pub(super) Rc<Process>, pub(super) Rc<Process>);

impl Link {
    /// The time that a message or a reset takes, in either direction.
    pub(super) async fn cross(&self) {
        sleep(self.0.latency.max(self.1.latency)).await;
        while let Some(end) = [&self.0, &self.1].into_iter().find(|it| it.is(State::CutOff)) {
            let _ = end.state.subscribe().wait_for(|it| *it != State::CutOff).await;
        }
    }

    /// Runs `answer` at the other end, until the asker leaves. Returns nothing if that end is killed.
    pub(super) async fn ask<T: 'static>(
        &self,
        answer: impl Future<Output = T> + 'static,
    ) -> Option<T> {
        self.cross().await;
        self.hear(self.serve(answer)).await
    }

    /// The other end's half of a request that has arrived.
    pub(super) fn serve<T: 'static>(
        &self,
        answer: impl Future<Output = T> + 'static,
    ) -> oneshot::Receiver<T> {
        let ((mut reply, replied), link) = (oneshot::channel(), self.clone());
        self.1.spawn(async move {
            tokio::select! {
                biased;
                () = async { reply.closed().await; link.cross().await } => {}
                answer = answer => drop(reply.send(answer)),
            }
        });
        replied
    }

    pub(super) async fn hear<T>(&self, replied: oneshot::Receiver<T>) -> Option<T> {
        let answer = replied.await.ok();
        self.cross().await;
        answer
    }
}
