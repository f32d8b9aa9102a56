//! Makes the parts that all threads share. No layer sees this whole: each is given its own handles.

use std::{io, rc::Rc, sync::Arc};

use tokio::{sync::Semaphore, task};

use super::{set_state::SetState, work_state::WorkState};
use crate::{
    admission::{Cap, SendCounts},
    callers::AccessControl,
    config::{Config, limits},
    daemon_link::Reporter,
    discovery::{AgentProber, Discovery, PeerCardHashes, measure_keep_alive},
    drain::Drain,
    journal::{Journal, cancel_due_tasks, spawn_fetchers},
    net::{FaultListener, ReadAhead},
    proxy::warn_of_missed_routes::WarnedPaths,
    queries::Asker,
    siblings::{SiblingClient, share_interfaces},
    slots::{SavedCap, SlotBorrower, renew_leases},
    tasks::{TaskCallers, TaskPoller, restore_tasks},
    telemetry::{Metrics, Traces},
    upstream::{AgentClient, ReuseTime},
};

pub(super) struct BrokerState {
    pub(super) config: Arc<Config>,
    /// A permit for each connection from a caller, and each HTTP/1.1 connection to the agent.
    pub(super) descriptors: Arc<Semaphore>,
    pub(super) read_ahead: Arc<ReadAhead>,
    pub(super) drain: Arc<Drain>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) traces: Option<Arc<Traces>>,
    pub(super) cap: Arc<Cap>,
    pub(super) send_counts: Arc<SendCounts>,
    pub(super) discovery: Arc<Discovery>,
    pub(super) reuse_time: Arc<ReuseTime>,
    pub(super) warned_paths: WarnedPaths,
    /// Absent if anyone may call.
    pub(super) access_control: Option<Arc<AccessControl>>,
    /// Absent unless tasks are private.
    pub(super) task_callers: Option<Arc<TaskCallers>>,
    pub(super) large_filtered_list: Arc<Semaphore>,
    pub(super) large_gone_list: Arc<Semaphore>,
    /// A permit for each byte of the large messages that are being translated or recorded.
    pub(super) reply_budget: Arc<Semaphore>,
    pub(super) peer_card_hashes: Arc<PeerCardHashes>,
    /// Absent if the broker runs alone, with no journal.
    pub(super) work: Option<WorkState>,
    /// Absent if the broker runs alone.
    pub(super) set: Option<Arc<SetState>>,
}

impl BrokerState {
    pub(super) fn new(
        config: Config,
        descriptors: Arc<Semaphore>,
        traces: Option<Traces>,
        task_callers: Option<TaskCallers>,
        is_restart: bool,
    ) -> io::Result<(Self, AgentProber)> {
        let (config, drain) = (Arc::new(config), Arc::default());
        let (discovery, prober) = AgentProber::new(&config, &drain);
        let saved_cap = SavedCap::open(&config).and_then(|saved| saved.calls());

        let metrics = Arc::new(Metrics::new().map_err(io::Error::other)?);
        let work = WorkState::new(&config, &metrics, is_restart);
        let cap = Arc::new(Cap::new(saved_cap.or(config.max_in_flight)));
        let set = config
            .membership
            .clone()
            .zip(work.clone())
            .map(|(own, work)| SetState::new(own, work, cap.clone()));
        let state = Self {
            access_control: AccessControl::new(&config.frontend.security, &metrics.callers)
                .map(Arc::new),
            task_callers: task_callers.map(Arc::new),
            large_filtered_list: Semaphore::new(1).into(),
            large_gone_list: Semaphore::new(1).into(),
            reply_budget: Semaphore::new(limits::REPLY_BUDGET).into(),
            peer_card_hashes: Arc::default(),
            send_counts: Arc::default(),
            reuse_time: Arc::default(),
            warned_paths: WarnedPaths::default(),
            descriptors,
            read_ahead: Arc::default(),
            drain,
            metrics,
            traces: traces.map(Arc::new),
            cap,
            discovery: Arc::new(discovery),
            work,
            set: set.map(Arc::new),
            config,
        };
        state.cap.set_rules(state.config.admission);
        state.add_gauges().map_err(io::Error::other)?;
        Ok((state, prober))
    }

    /// Also starts, on this thread, the tasks that keep the state up to date.
    pub(super) fn start(
        config: Config,
        descriptors: Arc<Semaphore>,
        traces: Option<Traces>,
        task_callers: Option<TaskCallers>,
        is_restart: bool,
    ) -> io::Result<Arc<Self>> {
        let (state, prober) = Self::new(config, descriptors, traces, task_callers, is_restart)?;
        task::spawn_local(prober.run(state.discovery.clone(), state.metrics.clone()));
        task::spawn_local(measure_keep_alive(state.discovery.clone(), state.reuse_time.clone()));
        state.access_control.iter().for_each(|it| it.start_loading_keys());
        if let Some(set) = &state.set {
            let reporter = Reporter {
                member: set.member.clone(),
                tasks: set.tasks.clone(),
                meter: set.meter.clone(),
                failures: set.failures.clone(),
                search: set.search.clone(),
                retirement: set.retirement.clone(),
                cap: state.cap.clone(),
                discovery: state.discovery.clone(),
                drain: state.drain.clone(),
                metrics: state.metrics.clone(),
                agent: state.config.agent.clone(),
                card_hashes: state.peer_card_hashes.clone(),
                saved_cap: SavedCap::open(&state.config).into(),
                last_report: Default::default(),
                leases: set.leases.clone(),
                running_sends: set.running_sends.clone(),
            };
            task::spawn_local(reporter.run());
            let deadline = state.drain.deadline.clone();
            let siblings = SiblingClient::new(set.member.clone(), deadline.clone()).into();
            let renewer = SlotBorrower { siblings, leases: set.leases.clone() };
            task::spawn_local(renew_leases(set.leases.clone(), renewer));
            task::spawn_local(share_interfaces(
                set.member.clone(),
                state.discovery.clone(),
                deadline,
            ));
        }
        state.start_following_work();
        Ok(Arc::new(state))
    }

    fn start_following_work(&self) {
        let agent = AgentClient::new(
            &self.config.agent,
            None,
            self.reuse_time.clone(),
            &self.drain.deadline,
        );
        let (Some(work), Some(poller)) = (&self.work, self.task_poller(Rc::new(agent))) else {
            return;
        };
        if let Some(journal) = self.journal() {
            task::spawn_local(journal.clone().write_batches());
            spawn_fetchers(journal, &poller.asker);
            task::spawn_local(cancel_due_tasks(journal.clone(), poller.asker.clone()));
        }
        task::spawn_local(restore_tasks(poller));
        task::spawn_local(work.tasks.clone().watch_for_crashes(self.discovery.clone()));
        task::spawn_local(work.tasks.clone().watch_for_quick_restarts(self.config.agent.clone()));
        let search = self.set.as_ref().map(|it| it.search.clone());
        task::spawn_local(
            work.clone().expire_tables(move || search.iter().for_each(|it| it.expire())),
        );
    }

    pub(super) fn journal(&self) -> Option<&Arc<Journal>> {
        self.work.as_ref()?.tasks.journal.as_ref()
    }

    pub(super) fn background_tasks(&self) -> usize {
        self.work.as_ref().map_or(0, WorkState::background_tasks)
    }

    /// For the thread to which `agent` belongs.
    pub(super) fn asker(&self, agent: Rc<AgentClient>) -> Asker {
        Asker { agent, discovery: self.discovery.clone(), reply_budget: self.reply_budget.clone() }
    }

    /// The same.
    pub(super) fn task_poller(&self, agent: Rc<AgentClient>) -> Option<Rc<TaskPoller>> {
        let WorkState { meter, failures, tasks } = self.work.clone()?;
        let (cap, asker) = (self.cap.clone(), self.asker(agent).into());
        let has_access_log = self.config.frontend.access_log;
        Some(Rc::new(TaskPoller { tasks, meter, failures, cap, asker, has_access_log }))
    }

    pub(super) fn fault_listener(&self) -> FaultListener {
        let metrics = self.metrics.clone();
        Arc::new(move |fault| {
            metrics.record_error(fault);
            if fault.is_failure() {
                metrics.unserved.count(fault.reason());
            }
        })
    }

    /// The gauges that are read from the other parts at each scrape.
    fn add_gauges(&self) -> prometheus::Result<()> {
        let of_cap = |name, help, read: fn(f64, f64) -> f64| {
            let cap = self.cap.clone();
            self.metrics.add_gauge(name, help, move || match cap.usage() {
                (used, Some(limit)) => read(used.into(), limit.into()),
                (_, None) => 0.0,
            })
        };
        of_cap("broker_max_inflight_requests", "The cap on A2A calls; 0 for none.", |_, limit| {
            limit
        })?;
        of_cap(
            "broker_saturation_ratio",
            "The share of the cap in use; 0 with no cap.",
            |used, limit| used / limit.max(1.0),
        )?;

        let (cap, help) = (self.cap.clone(), "Calls that wait for one of this broker's slots.");
        self.metrics.add_gauge("broker_queue_length", help, move || cap.queue_length() as f64)?;

        let of_journal = |name, help, read: fn(&Journal) -> f64| {
            let journal = self.journal().cloned();
            self.metrics.add_gauge(name, help, move || journal.as_deref().map_or(0.0, read))
        };
        let help = "The age of the oldest change that the journal has yet to commit.";
        of_journal("broker_journal_lag_seconds", help, |it| it.lag().as_secs_f64())?;
        let help = "The size of the changes that the journal has yet to commit.";
        of_journal("broker_journal_buffer_bytes", help, |it| it.buffered_bytes() as f64)?;
        let of_set = |name, help, read: fn(&SetState) -> usize| {
            let set = self.set.clone();
            self.metrics.add_gauge(name, help, move || set.as_deref().map_or(0, read) as f64)
        };
        of_set("broker_ready_siblings", "Other replicas that take work.", |it| {
            it.member.siblings.ready()
        })?;
        let help = "Tasks that run on after their request, or have yet to be fetched.";
        let work = self.work.clone();
        self.metrics.add_gauge("broker_background_tasks", help, move || {
            work.as_ref().map_or(0, WorkState::background_tasks) as f64
        })?;
        let help = "Conversations that would be lost with this replica.";
        of_set("broker_live_conversations", help, |it| it.tasks.table.live_conversations())?;
        let help = "1 while new work is kept away from this replica, because its sends fail.";
        of_set("broker_failure_backoff", help, |it| it.failures.is_active().into())
    }
}
