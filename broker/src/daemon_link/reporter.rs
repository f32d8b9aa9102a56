//! Streams the broker's load to its set's daemon, and applies the plans that come back. Traffic
//! never waits for this.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::stream;
use kynomesh_a2a::scan::Outcome;
use kynomesh_load::meter::REPORT_PERIOD;
use kynomesh_proto::{
    daemon::{
        Conversations, LoadReport, Plan, QueueReport, Results, Traffic, daemon_client::DaemonClient,
    },
    unserved::TASK_CANCELED,
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tower::BoxError;
use tracing::warn;

use super::{daemon_connection::daemon_channel, retirement::Retirement};
use crate::{
    admission::{Cap, Leader},
    config::AgentAddress,
    discovery::{Discovery, PeerCardHashes, peer_card_hashes},
    drain::Drain,
    lineage::RunningSends,
    load::{FailureBackoff, WorkMeter},
    owners::SearchState,
    siblings::Member,
    slots::{Leases, SavedCap},
    tasks::ReplicaTasks,
    telemetry::{Metrics, TransportMetrics},
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A daemon that restarts within this time is worth no warning.
const WARN_AFTER: Duration = Duration::from_secs(15);
/// The least time between two reports, and how often the broker looks for an urgent change while
/// one is likely.
const CHANGE_PERIOD: Duration = Duration::from_millis(100);

type UrgentState = ([bool; 4], [bool; 3], Leader, u32, u64);

/// The parts of the broker that a report describes, and that a plan changes.
pub(crate) struct Reporter {
    pub(crate) member: Arc<Member>,
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) meter: Arc<WorkMeter>,
    pub(crate) failures: Arc<FailureBackoff>,
    pub(crate) search: Arc<SearchState>,
    pub(crate) retirement: Arc<Retirement>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) drain: Arc<Drain>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) agent: AgentAddress,
    pub(crate) card_hashes: Arc<PeerCardHashes>,
    pub(crate) saved_cap: Mutex<Option<SavedCap>>,
    /// The number of the first report that was made after the replica had ended.
    pub(crate) last_report: OnceLock<u64>,
    pub(crate) leases: Arc<Leases>,
    pub(crate) running_sends: Option<Arc<RunningSends>>,
}

impl Reporter {
    /// Runs for the life of the broker, and reconnects whenever the stream breaks.
    pub(crate) async fn run(self) {
        let (this, mut warn_at) = (Arc::new(self), Some(Instant::now() + WARN_AFTER));
        loop {
            let began = Instant::now();
            let failure = this.clone().stream_reports().await.err();
            this.search.directory.set_connection(None);
            this.tasks.promise.note_cut_off();
            this.cap.set_has_slots_in_transit(false);
            if began.elapsed() > WARN_AFTER {
                warn_at = Some(Instant::now() + WARN_AFTER);
            } else if warn_at.take_if(|at| *at < Instant::now()).is_some() {
                let cause = failure.as_deref().map(|error| error as &dyn std::error::Error);
                warn!(daemon = %this.member.membership.daemon, cause, "cannot report to the daemon; traffic goes on, and is not autoscaled");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn stream_reports(self: Arc<Self>) -> Result<(), BoxError> {
        let connection = daemon_channel(&self.member.membership);
        let mut client = DaemonClient::new(connection.clone());

        let plan_is_urgent = Arc::new(Notify::new());
        let state = (self.clone(), plan_is_urgent.clone(), None);
        let reports = stream::unfold(state, async |(this, plan_is_urgent, last)| {
            if let Some((at, sent)) = last {
                this.until_report_is_due(at, sent, &plan_is_urgent).await;
            }
            let last = Some((Instant::now(), this.urgent_state()));
            Some((this.next_report(), (this, plan_is_urgent, last)))
        });
        let mut plans = client.report(reports).await?.into_inner();
        self.search.directory.set_connection(Some(connection));
        while let Some(plan) = plans.message().await? {
            let before = self.urgent_state();
            self.apply_plan(&plan);
            if self.urgent_state() != before || self.cap.is_unsettled() {
                plan_is_urgent.notify_one();
            }
        }
        Ok(())
    }

    /// Takes the time of the last report, and the state that it gave. A broker at rest sleeps through
    /// the whole period.
    async fn until_report_is_due(
        &self,
        last_at: Instant,
        sent: UrgentState,
        plan_is_urgent: &Notify,
    ) {
        let (due, retiring) = (last_at + REPORT_PERIOD, &self.drain.retiring);
        while Instant::now() < due && self.urgent_state() == sent {
            if retiring.is_cancelled() || self.cap.is_unsettled() {
                sleep(CHANGE_PERIOD).await;
                continue;
            }
            tokio::select! {
                () = sleep_until(due) => {}
                () = plan_is_urgent.notified() => {}
                () = self.cap.unsettled.notified() => {}
                () = self.discovery.health_changed.notified() => {}
                () = self.tasks.promise.withdrawn.notified() => {}
                () = retiring.cancelled() => {}
            }
        }
        if last_at.elapsed() < CHANGE_PERIOD {
            sleep_until(last_at + CHANGE_PERIOD).await;
        }
    }

    /// When any of this changes, a report is sent at once. So siblings soon hear of a drain, and
    /// get the slots that this broker has given up, and a queue soon gets a leader that knows who holds slots.
    /// At the start of a trial the daemon soon hears whether the agent is idle.
    fn urgent_state(&self) -> UrgentState {
        let Self { retirement, discovery, drain, cap, .. } = self;
        let phases =
            [&drain.retiring, &drain.started, &retirement.ended].map(|it| it.is_cancelled());
        let needs_leader = cap.queue_length() > 0 && cap.leader() == Leader::Nobody;
        (
            [
                discovery.takes_new_work(),
                needs_leader,
                self.tasks.promise.is_withdrawn(),
                self.tasks.trial.is_on(),
            ],
            phases,
            cap.leader(),
            // Without a shared cap this is just the calls in flight, for which nobody waits.
            if cap.is_shared() { cap.held() } else { 0 },
            drain.cut_requests(),
        )
    }

    fn apply_plan(&self, plan: &Plan) {
        self.tasks.table.set_idle_rule(plan);
        self.tasks.table.set_reports_ids(!plan.siblings.is_empty());
        self.tasks.set_is_cordoned(plan.is_cordoned);
        self.tasks.trial.apply_plan(plan);
        self.member.apply_plan(plan);
        self.tasks.promise.apply_plan(plan);
        if let Some(planned) = self.leases.apply_plan(plan) {
            self.saved_cap.lock().iter_mut().for_each(|saved| saved.update(planned));
            self.member.joined.cancel();
        }
        if self.last_report.get().is_some_and(|last| plan.answers >= *last) {
            self.retirement.end_reported.cancel();
        }
    }

    fn next_report(&self) -> LoadReport {
        let Self {
            member, tasks, meter, retirement, cap, discovery, drain, metrics, agent, ..
        } = self;
        let traffic = |metrics: &Arc<TransportMetrics>| {
            let traffic = Traffic {
                inflight: metrics.inflight.get().unsigned_abs(),
                requests: metrics.requests.get(),
                stream_messages: metrics.stream_messages.get(),
            };
            (metrics.label.to_owned(), traffic)
        };
        let (uptime, (number, held, queue)) = (meter.uptime(), cap.next_report());
        let has_ended = retirement.ended.is_cancelled();
        if has_ended {
            self.last_report.get_or_init(|| number);
        }
        let retires_by = retirement.retires_by.get().filter(|_| !drain.started.is_cancelled());
        let seconds_until = |at: &Instant| at.duration_since(Instant::now()).as_secs() as u32;
        let mut unserved = metrics.unserved.report();
        unserved.insert(TASK_CANCELED.to_owned(), metrics.sends_with(Outcome::Canceled));
        LoadReport {
            agent: member.membership.agent.clone(),
            replica: member.membership.replica.clone(),
            uptime_seconds: uptime.as_secs_f64(),
            draining: drain.retiring.is_cancelled(),
            work: Some(meter.read(uptime)),
            transports: metrics.transports().iter().map(traffic).collect(),
            id: member.id,
            roster_version: member.siblings.roster_version(),
            number,
            held: if has_ended { cap.usage().0 } else { held },
            has_ended,
            is_cordoned: Some(member.is_cordoned()),
            has_pending_work: meter.has_waiting() || !tasks.resumed.is_cancelled(),
            journal: tasks.journal.as_ref().map(|it| it.report()),
            sibling_address: member.membership.sibling_listen.to_string(),
            ready: discovery.takes_new_work(),
            interrupted_tasks: tasks.table.waiting_tasks() as u32,
            active_contexts: tasks.table.active_contexts() as u32,
            card_hash: discovery.view().card_hash.clone().unwrap_or_default(),
            peer_card_hashes: self.card_hashes.as_reported(peer_card_hashes(agent)),
            callers: metrics.callers.report(),
            unserved,
            peer_sends: self.running_sends.as_ref().map(|it| it.report()).unwrap_or_default(),
            cut_requests: drain.cut_requests(),
            results: Some(Results {
                failures_in_a_row: self.failures.failures_in_a_row(),
                served: metrics.sends_with(Outcome::Done)
                    + metrics.sends_with(Outcome::Interrupted),
                ..meter.results()
            }),
            queue: Some(QueueReport {
                waits: metrics.queue_wait.get_sample_count(),
                wait_seconds: metrics.queue_wait.get_sample_sum(),
                ..queue
            }),
            card: member
                .recent_plan()
                .is_some_and(|it| it.wants_card)
                .then(|| discovery.view().to_known_card()),
            version: member.membership.version.clone(),
            new_ids: tasks.table.take_unreported_ids(),
            promise: self.search.promise(number),
            trial: Some(tasks.trial.report()),
            conversations: Some(Conversations {
                retiring_seconds_left: retires_by.map(seconds_until),
                ..tasks.report()
            }),
        }
    }
}
