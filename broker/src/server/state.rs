//! Makes the parts that all threads share. No layer sees this whole: each is given its own handles.

use std::{io, sync::Arc};

use tokio::{sync::Semaphore, task};

use super::set_state::SetState;
use crate::{
    admission::Cap,
    callers::AccessControl,
    config::{Config, limits},
    daemon_link::Reporter,
    discovery::{AgentProber, Discovery, PeerCardHashes, measure_keep_alive},
    drain::Drain,
    net::{FaultListener, ReadAhead},
    proxy::warn_of_missed_routes::WarnedPaths,
    siblings::share_interfaces,
    slots::SavedCap,
    tasks::{TaskCallers, restore_tasks},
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
    pub(super) discovery: Arc<Discovery>,
    pub(super) reuse_time: Arc<ReuseTime>,
    pub(super) warned_paths: WarnedPaths,
    /// Absent if anyone may call.
    pub(super) access_control: Option<Arc<AccessControl>>,
    /// Absent unless tasks are private.
    pub(super) task_callers: Option<Arc<TaskCallers>>,
    pub(super) large_filtered_list: Arc<Semaphore>,
    pub(super) translated_replies: Arc<Semaphore>,
    pub(super) peer_card_hashes: Arc<PeerCardHashes>,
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
        let is_private = config.frontend.security.isolate_tasks;
        let set = config.membership.clone().map(|it| SetState::new(it, is_private, is_restart));
        let metrics = Arc::new(Metrics::new().map_err(io::Error::other)?);
        let state = Self {
            access_control: AccessControl::new(&config.frontend.security, &metrics).map(Arc::new),
            task_callers: task_callers.map(Arc::new),
            large_filtered_list: Semaphore::new(1).into(),
            translated_replies: Semaphore::new(limits::TRANSLATED_REPLY_BUDGET).into(),
            peer_card_hashes: Arc::default(),
            reuse_time: Arc::default(),
            warned_paths: WarnedPaths::default(),
            descriptors,
            read_ahead: Arc::default(),
            drain,
            metrics,
            traces: traces.map(Arc::new),
            cap: Arc::new(Cap::new(saved_cap.or(config.max_in_flight))),
            discovery: Arc::new(discovery),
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
                agent_cap: 0.into(),
            };
            task::spawn_local(reporter.run());
            let deadline = state.drain.deadline.clone();
            let agent = AgentClient::new(&state.config.agent, None, Arc::default(), &deadline);
            task::spawn_local(restore_tasks(set.tasks.clone(), state.discovery.clone(), agent));
            task::spawn_local(set.tasks.clone().watch_for_crashes(state.discovery.clone()));
            task::spawn_local(share_interfaces(
                set.member.clone(),
                state.discovery.clone(),
                deadline,
            ));
            task::spawn_local(set.clone().expire_tables());
        }
        Ok(Arc::new(state))
    }

    pub(super) fn fault_listener(&self) -> FaultListener {
        let metrics = self.metrics.clone();
        Arc::new(move |fault| metrics.record_error(fault))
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

        let of_set = |name, help, read: fn(&SetState) -> usize| {
            let set = self.set.clone();
            self.metrics.add_gauge(name, help, move || set.as_deref().map_or(0, read) as f64)
        };
        of_set("broker_ready_siblings", "Other replicas that take work.", |it| {
            it.member.siblings.ready()
        })?;
        let help = "Tasks that run on after their request, or have yet to be fetched.";
        of_set("broker_background_tasks", help, SetState::background_tasks)?;
        let help = "Conversations that would be lost with this replica.";
        of_set("broker_live_conversations", help, |it| it.tasks.table.live_conversations())?;
        let help = "1 while new work is kept away from this replica, because its sends fail.";
        of_set("broker_failure_backoff", help, |it| it.failures.is_active().into())
    }
}
