//! The layers that a call passes, in order. A reply passes them in reverse.

use std::{rc::Rc, sync::Arc};

use tower::{Layer, ServiceBuilder};

use super::{checks, set_state::SetState, state::BrokerState};
use crate::{
    admission::Admission,
    callers::Source,
    config::{PeerPort, limits},
    journal::Journal,
    lineage::RunningSends,
    net::{Fault, FnLayer, SharedService, optional},
    owners::OwnerFinder,
    proxy::{
        admit, answer_for_gone_replica, answer_repeats, answer_siblings, check_connection,
        check_request, count_requests, decline_sibling_offers, end_broken_event_streams,
        end_broken_grpc_streams, filter_task_lists, forwarding_headers, isolate_tasks, limit_hops,
        limit_rate, list_gone_tasks, name_caller, name_cause, outlast_callers,
        read_call::{self, CallReader, ReadWhole},
        read_peer_call, recall_owners, record_tasks, refuse_late_sends, refuse_passthrough,
        render_errors, reserve_keys, rewrite_cards, rewrite_redirects,
        route::{self, Router},
        send_to_agent, send_to_peer, serve_reflection, trace_sends, track_tasks, translate,
        tunnel_upgrades, warn_of_missed_routes, withdraw_promise,
    },
    siblings::SiblingClient,
    slots::{Balancer, RateLimiter, SlotBorrower, SlotWaiter},
    upstream::{AgentClient, Http2Client, ReplyHandles},
};

/// One worker's stacks.
pub(super) struct Stacks {
    pub(super) callers: SharedService,
    /// Absent if the broker runs alone.
    pub(super) siblings: Option<SharedService>,
    /// For the agent's own calls, in the order of the peers' ports.
    pub(super) peers: Vec<SharedService>,
}

pub(super) fn build(state: &BrokerState) -> Stacks {
    let BrokerState { config, drain, descriptors, reuse_time, .. } = state;
    let agent = AgentClient::new(
        &config.agent,
        Some(descriptors.clone()),
        reuse_time.clone(),
        &drain.deadline,
    );
    let set = state.set.as_deref().map(|set| WorkerInSet::new(state, set));
    let worker = Worker { state, agent: Rc::new(agent), set };
    let peer_ports = &config.frontend.security.peer_ports;
    Stacks {
        callers: worker.for_callers(),
        siblings: worker.set.as_ref().map(|set| worker.for_siblings(set)),
        peers: peer_ports.iter().filter_map(|it| worker.to_peer(it)).collect(),
    }
}

/// The shared state, and the clients that belong to one thread.
struct Worker<'a> {
    state: &'a BrokerState,
    agent: Rc<AgentClient>,
    set: Option<WorkerInSet<'a>>,
}

struct WorkerInSet<'a> {
    shared: &'a SetState,
    siblings: Rc<SiblingClient>,
    owners: Rc<OwnerFinder>,
    balancer: Rc<Balancer>,
}

impl<'a> WorkerInSet<'a> {
    fn new(state: &BrokerState, shared: &'a SetState) -> Self {
        let siblings =
            Rc::new(SiblingClient::new(shared.member.clone(), state.drain.deadline.clone()));
        let balancer = Rc::new(Balancer {
            siblings: siblings.clone(),
            load: shared.advertised_load(),
            cap: state.cap.clone(),
            discovery: state.discovery.clone(),
            metrics: state.metrics.clone(),
        });
        let owners = Rc::new(OwnerFinder::new(siblings.clone(), shared.search.clone()));
        Self { shared, siblings, owners, balancer }
    }
}

impl Worker<'_> {
    fn for_callers(&self) -> SharedService {
        let frontend = &self.state.config.frontend;
        let read_whole = match &self.set {
            _ if frontend.security.isolate_tasks || frontend.journal.is_some() => ReadWhole::Always,
            Some(set) => ReadWhole::IfAnyOf(set.shared.member.siblings.clone()),
            None => ReadWhole::Never,
        };
        ServiceBuilder::new()
            .layer(read_call::layer(self.call_reader(read_whole)))
            .layer(self.checks(Source::Caller))
            .layer(checks::for_callers(frontend, &self.state.drain.deadline))
            .service(self.to_any_replica())
    }

    /// For calls from a sibling or from the activator, which has prepared their headers.
    fn for_siblings(&self, set: &WorkerInSet) -> SharedService {
        let BrokerState { drain, discovery, .. } = self.state;
        ServiceBuilder::new()
            .layer(answer_siblings::layer(answer_siblings::Handles {
                member: set.shared.member.clone(),
                search: set.shared.search.clone(),
                load: set.shared.advertised_load(),
                leases: set.shared.leases.clone(),
                rate_limiter: self.rate_limiter(),
                discovery: discovery.clone(),
                closing: drain.closing_siblings.clone(),
                unserved: self.state.metrics.unserved.clone(),
            }))
            .layer(read_call::layer(CallReader {
                public_base: None,
                source: Source::Sibling,
                ..self.call_reader(ReadWhole::Always)
            }))
            // Outside the record, because a declined call is served elsewhere and is no refusal.
            .layer(decline_sibling_offers::layer(decline_sibling_offers::Handles {
                member: set.shared.member.clone(),
                tasks: set.shared.tasks.clone(),
                load: set.shared.advertised_load(),
                discovery: discovery.clone(),
                owners: set.owners.clone(),
            }))
            .layer(self.checks(Source::Sibling))
            // For the activator, which sends an upgrade over HTTP/1.1.
            .layer(tunnel_upgrades::layer(drain.deadline.clone()))
            .service(self.to_any_replica())
    }

    /// The agent's own calls to one peer. They take no slot here, since the peer has its own cap.
    fn to_peer(&self, peer: &PeerPort) -> Option<SharedService> {
        let BrokerState { config, drain, metrics, peer_card_hashes, .. } = self.state;
        let own = config.membership.as_ref()?.identity.clone();
        let handles = send_to_peer::Handles {
            peer: peer.clone(),
            client: Http2Client::for_broker_of(
                &peer.agent,
                own,
                limits::CONNECT_TIME,
                drain.deadline.clone(),
            ),
            read_ahead: self.state.read_ahead.clone(),
            card_hashes: peer_card_hashes.clone(),
        };
        let stack = ServiceBuilder::new()
            .layer(read_peer_call::layer())
            .layer(render_errors::layer(metrics.clone(), None))
            .layer(check_connection::layer())
            .layer(check_request::layer())
            .layer(forwarding_headers::layer(None, Vec::new()))
            .layer(optional(self.running_sends().map(name_cause::layer)))
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .service(send_to_peer::service(handles));
        Some(stack)
    }

    fn checks(&self, source: Source) -> impl Layer<SharedService, Service = SharedService> {
        let BrokerState { config, metrics, traces, discovery, .. } = self.state;
        // A sibling may take its call elsewhere, so `answer_siblings` counts those.
        let unserved = (source == Source::Caller).then(|| metrics.unserved.clone());
        (
            checks::layers(
                &config.frontend,
                metrics,
                unserved,
                traces.clone(),
                Some(self.agent.clone()),
            ),
            refuse_passthrough::layer(
                config.frontend.clone(),
                discovery.watch_view(),
                Some(Fault::AgentUnreachable),
            ),
        )
    }

    /// The rest of the first two stacks.
    fn to_any_replica(&self) -> SharedService {
        let BrokerState { config, metrics, .. } = self.state;
        ServiceBuilder::new()
            // After the hop-by-hop headers, since a caller's `Connection` could name ours.
            .layer(name_caller::layer())
            .layer(optional(self.running_sends().map(limit_hops::layer)))
            .layer(optional(self.rate_limit()))
            // Outside routing, so that a sibling's stream that breaks looks broken too.
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .layer(end_broken_event_streams::layer(Some(config.agent.clone()), metrics.clone()))
            // Outside routing, so that a replica that is silent counts as not having the task.
            .layer(optional(self.gone_tasks()))
            .layer(optional(self.gone_lists()))
            // Before admission, so that a call counts only at the replica that serves it.
            .layer(optional(self.routing()))
            .service(self.to_local_agent())
    }

    /// For a call that this replica serves.
    fn to_local_agent(&self) -> SharedService {
        let BrokerState { config, drain, metrics, cap, discovery, warned_paths, .. } = self.state;
        let (frontend, is_in_set) = (&config.frontend, self.set.is_some());
        let outlast_callers =
            |keeps_slot| outlast_callers::layer(cap.clone(), metrics.unserved.clone(), keeps_slot);
        ServiceBuilder::new()
            // A broker that runs alone has closed its connections by then.
            .layer(optional(
                is_in_set.then(|| refuse_late_sends::layer(drain.refusing_sends.clone())),
            ))
            .layer(optional(self.journal_for_keys().map(answer_repeats::layer)))
            // Outside admission, so that the permit lasts as long as the call at the agent.
            .layer(optional(is_in_set.then(|| outlast_callers(true))))
            .layer(optional(self.admission()))
            .layer(optional(self.state.work.as_ref().map(|_| outlast_callers(false))))
            // After admission, which may yet offer the call to a sibling.
            .layer(optional(self.key_reservation()))
            .layer(optional(self.owner_recall()))
            // After admission, so that only an admitted send takes a context, and a list takes one slot.
            .layer(optional(self.isolation()))
            .layer(optional(self.list_filter()))
            .layer(optional(
                self.set.as_ref().map(|it| withdraw_promise::layer(it.shared.tasks.clone())),
            ))
            .layer(optional(self.recording()))
            // After the record, which would take a send's baggage for a header of its caller's.
            .layer(optional(self.running_sends().map(trace_sends::layer)))
            .layer_fn(SharedService::boxing)
            // After admission, so that refusals do not show as fast calls.
            .layer(count_requests::layer(metrics.clone()))
            .layer(track_tasks::layer(track_tasks::Handles {
                metrics: metrics.clone(),
                poller: self.state.task_poller(self.agent.clone()),
                others_want_ids: self.state.traces.is_some()
                    || frontend.access_log
                    || frontend.security.isolate_tasks,
            }))
            .layer(rewrite_redirects::layer(config.clone(), discovery.clone()))
            .layer(warn_of_missed_routes::layer(warned_paths.clone()))
            .layer(rewrite_cards::layer(frontend.clone(), discovery.clone()))
            .layer(self.reflection())
            .layer(optional(frontend.translate.then(|| self.translation())))
            .service(send_to_agent::service(self.agent.clone(), discovery.clone(), config))
    }

    fn call_reader(&self, read_whole: ReadWhole) -> CallReader {
        let BrokerState { config, discovery, drain, .. } = self.state;
        CallReader {
            view: discovery.watch_view(),
            discovery: Some(discovery.clone()),
            read_ahead: self.state.read_ahead.clone(),
            read_whole,
            cap: Some(self.state.cap.clone()),
            drain_deadline: drain.deadline.clone(),
            public_base: config.frontend.public_base_url.clone(),
            access_control: self.state.access_control.clone(),
            source: Source::Caller,
            trusted_proxies: config.frontend.trusted_proxies.clone(),
            is_strict: config.frontend.security.isolate_tasks,
        }
    }

    fn running_sends(&self) -> Option<Arc<RunningSends>> {
        self.set.as_ref()?.shared.running_sends.clone()
    }

    fn rate_limiter(&self) -> RateLimiter {
        RateLimiter {
            cap: self.state.cap.clone(),
            counts: self.state.send_counts.clone(),
            siblings: self.set.as_ref().map(|it| it.siblings.clone()),
        }
    }

    /// In a set the daemon may set a limit at any time.
    fn rate_limit(&self) -> Option<FnLayer> {
        let config = &self.state.config;
        (self.set.is_some() || config.admission.calls_per_minute > 0).then(|| {
            limit_rate::layer(self.rate_limiter(), config.frontend.trusted_proxies.clone())
        })
    }

    fn routing(&self) -> Option<FnLayer> {
        let set = self.set.as_ref()?;
        Some(route::layer(Router {
            tasks: set.shared.tasks.clone(),
            siblings: set.siblings.clone(),
            owners: set.owners.clone(),
            balancer: set.balancer.clone(),
            discovery: self.state.discovery.clone(),
            drain: self.state.drain.clone(),
            metrics: self.state.metrics.clone(),
        }))
    }

    /// In a set the daemon may set a cap at any time, so calls are always counted there.
    fn admission(&self) -> Option<FnLayer> {
        let (BrokerState { config, cap, drain, metrics, .. }, set) =
            (self.state, self.set.as_ref());
        let lender = set.map(|it| SlotBorrower {
            siblings: it.siblings.clone(),
            leases: it.shared.leases.clone(),
        });
        let handles = admit::Handles {
            waiter: SlotWaiter {
                admission: Admission::new(cap.clone(), lender),
                read_ahead: self.state.read_ahead.clone(),
                too_late: drain.refusing_sends.clone(),
                metrics: metrics.clone(),
                meter: set.map(|it| it.shared.meter.clone()),
                balancer: set.map(|it| it.balancer.clone()),
            },
            trusted_proxies: config.frontend.trusted_proxies.clone(),
            tasks: set.map(|it| it.shared.tasks.table.clone()),
        };
        let has_limit = config.max_in_flight.is_some() || config.admission.per_caller > 0;
        (has_limit || set.is_some()).then(|| admit::layer(handles))
    }

    fn isolation(&self) -> Option<FnLayer> {
        Some(isolate_tasks::layer(isolate_tasks::Handles {
            callers: self.state.task_callers.clone()?,
            owners: self.set.as_ref().map(|it| it.owners.clone()),
        }))
    }

    fn list_filter(&self) -> Option<FnLayer> {
        Some(filter_task_lists::layer(filter_task_lists::Handles {
            callers: self.state.task_callers.clone()?,
            journal: self.state.journal().cloned(),
            discovery: self.state.discovery.clone(),
            large_list: self.state.large_filtered_list.clone(),
        }))
    }

    fn owner_recall(&self) -> Option<FnLayer> {
        Some(recall_owners::layer(recall_owners::Handles {
            journal: self.state.journal()?.clone(),
            callers: self.state.task_callers.clone()?,
        }))
    }

    fn recording(&self) -> Option<FnLayer> {
        Some(record_tasks::layer(record_tasks::Handles {
            journal: self.state.journal()?.clone(),
            discovery: self.state.discovery.clone(),
            reply_budget: self.state.reply_budget.clone(),
            are_private: self.state.task_callers.is_some(),
        }))
    }

    fn journal_for_keys(&self) -> Option<Arc<Journal>> {
        self.state.journal().filter(|_| !self.state.config.frontend.deduplicate.is_empty()).cloned()
    }

    fn key_reservation(&self) -> Option<FnLayer> {
        Some(reserve_keys::layer(reserve_keys::Handles {
            sources: self.state.config.frontend.deduplicate.clone(),
            journal: self.journal_for_keys()?,
            discovery: self.state.discovery.clone(),
            reply_budget: self.state.reply_budget.clone(),
        }))
    }

    /// A shared store has the last word on its tasks.
    fn journal_that_answers(&self) -> Option<Arc<Journal>> {
        self.state.journal().filter(|it| !it.link.has_shared_store).cloned()
    }

    fn gone_tasks(&self) -> Option<FnLayer> {
        Some(answer_for_gone_replica::layer(answer_for_gone_replica::Handles {
            journal: self.journal_that_answers()?,
            asker: self.state.asker(self.agent.clone()),
        }))
    }

    fn gone_lists(&self) -> Option<FnLayer> {
        Some(list_gone_tasks::layer(list_gone_tasks::Handles {
            journal: self.journal_that_answers()?,
            discovery: self.state.discovery.clone(),
            large_list: self.state.large_gone_list.clone(),
        }))
    }

    fn reflection(&self) -> FnLayer {
        serve_reflection::layer(serve_reflection::Handles {
            agent: self.agent.clone(),
            discovery: self.state.discovery.clone(),
            allows_passthrough: self.state.config.frontend.passthrough,
            probe_time: self.state.config.probe_time,
        })
    }

    fn translation(&self) -> FnLayer {
        let BrokerState { config, metrics, discovery, reply_budget, .. } = self.state;
        translate::layer(translate::Handles {
            discovery: discovery.clone(),
            for_replies: Rc::new(ReplyHandles {
                metrics: metrics.clone(),
                agent: config.agent.clone(),
                reply_budget: reply_budget.clone(),
            }),
        })
    }
}
