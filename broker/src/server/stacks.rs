//! The layers that a call passes, in order. A reply passes them in reverse.

use std::{rc::Rc, sync::Arc};

use tower::ServiceBuilder;

use super::state::BrokerState;
use crate::{
    admission::Admission,
    callers::Source,
    config::{PeerPort, limits},
    net::{HttpService, SharedService, boxed},
    proxy::{
        add_cors_to_errors, admit, answer_siblings, check_caller, check_connection, check_request,
        count_requests, decline_sibling_offers, end_broken_event_streams, end_broken_grpc_streams,
        filter_task_lists, forwarding_headers, isolate_tasks, name_caller, outlast_callers,
        read_call::{self, CallReader, ReadWhole},
        read_peer_call, record_calls, refuse_late_sends, refuse_passthrough, render_errors,
        rewrite_cards, rewrite_redirects,
        route::{self, Router},
        send_to_agent::SendToAgent,
        send_to_peer::{self, SendToPeer},
        serve_reflection, track_tasks, translate, tunnel_upgrades, warn_of_missed_routes,
    },
    replicas::{
        Balancer, OwnerFinder, Replica, SiblingClient, SlotBorrower, SlotWaiter, TaskPoller,
    },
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
    let deadline = &state.drain.deadline;
    let siblings =
        state.replica.clone().map(|it| Rc::new(SiblingClient::new(it, deadline.clone())));
    let worker = Worker {
        state,
        agent: Rc::new(AgentClient::new(
            &state.config.agent,
            Some(state.descriptors.clone()),
            state.reuse_time.clone(),
            deadline,
        )),
        owners: siblings.clone().map(OwnerFinder::new).map(Rc::new),
        balancer: siblings.clone().map(|siblings| {
            let (cap, discovery) = (state.cap.clone(), state.discovery.clone());
            Rc::new(Balancer { siblings, cap, discovery, metrics: state.metrics.clone() })
        }),
        siblings,
    };
    Stacks {
        callers: SharedService::new(worker.for_callers()),
        siblings: worker.for_siblings().map(SharedService::new),
        peers: state
            .config
            .security
            .peer_ports
            .iter()
            .filter_map(|it| worker.to_peer(it))
            .map(SharedService::new)
            .collect(),
    }
}

/// The shared state, and the clients that belong to one thread.
struct Worker<'a> {
    state: &'a BrokerState,
    agent: Rc<AgentClient>,
    siblings: Option<Rc<SiblingClient>>,
    owners: Option<Rc<OwnerFinder>>,
    balancer: Option<Rc<Balancer>>,
}

impl Worker<'_> {
    fn for_callers(&self) -> impl HttpService + use<> {
        let BrokerState { config, drain, metrics, traces, discovery, replica, .. } = self.state;
        let read_whole = match replica {
            _ if config.security.isolate_tasks => ReadWhole::Always,
            Some(replica) => ReadWhole::IfAnyOf(replica.siblings.clone()),
            None => ReadWhole::Never,
        };
        ServiceBuilder::new()
            .layer(read_call::layer(self.call_reader(read_whole)))
            // Outside the errors, so that every refusal is recorded.
            .layer(record_calls::layer(traces.clone(), config.access_log))
            .layer(add_cors_to_errors::layer(self.agent.clone()))
            .layer(render_errors::layer(metrics.clone()))
            .layer(check_connection::layer())
            .layer(check_caller::layer(self.state.access_control.is_some()))
            .layer(check_request::layer())
            .layer(refuse_passthrough::layer(config.clone(), discovery.clone()))
            // Before the `Upgrade` header is removed.
            .layer(tunnel_upgrades::layer(drain.deadline.clone()))
            .layer(forwarding_headers::layer(
                config.public_base_url.as_ref(),
                config.trusted_proxies.clone(),
            ))
            // After that, since a caller's `Connection` header could have any other removed.
            .layer(name_caller::layer())
            // Outside routing, so that a sibling's stream that breaks looks broken too.
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .layer(end_broken_event_streams::layer(config.agent.clone(), metrics.clone()))
            // Before admission, so that a call counts only at the replica that serves it.
            .layer(route::layer(self.router()))
            .service(self.to_local_agent())
    }

    /// For calls from a sibling or from the activator, which has prepared their headers.
    fn for_siblings(&self) -> Option<impl HttpService + use<>> {
        let BrokerState { config, drain, metrics, traces, cap, discovery, .. } = self.state;
        let (replica, owners) = (self.state.replica.as_ref()?, self.owners.clone()?);
        let stack = ServiceBuilder::new()
            .layer(answer_siblings::layer(
                replica.clone(),
                cap.clone(),
                discovery.clone(),
                drain.closing_siblings.clone(),
            ))
            .layer(read_call::layer(CallReader {
                public_base: None,
                source: Source::Sibling,
                ..self.call_reader(ReadWhole::Always)
            }))
            // Outside the record, because a declined call is served elsewhere and is no refusal.
            .layer(decline_sibling_offers::layer(decline_sibling_offers::Handles {
                replica: replica.clone(),
                discovery: discovery.clone(),
                owners,
            }))
            .layer(record_calls::layer(traces.clone(), config.access_log))
            .layer(add_cors_to_errors::layer(self.agent.clone()))
            .layer(render_errors::layer(metrics.clone()))
            .layer(check_connection::layer())
            .layer(check_caller::layer(self.state.access_control.is_some()))
            .layer(check_request::layer())
            .layer(refuse_passthrough::layer(config.clone(), discovery.clone()))
            .layer(name_caller::layer())
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .layer(end_broken_event_streams::layer(config.agent.clone(), metrics.clone()))
            .layer(route::layer(self.router()))
            .service(self.to_local_agent());
        Some(stack)
    }

    /// The agent's own calls to one peer. They take no slot here, since the peer has its own cap.
    fn to_peer(&self, peer: &PeerPort) -> Option<impl HttpService + use<>> {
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
            card_hashes: peer_card_hashes.clone(),
        };
        let stack = ServiceBuilder::new()
            .layer(read_peer_call::layer())
            .layer(render_errors::layer(metrics.clone()))
            .layer(check_connection::layer())
            .layer(check_request::layer())
            .layer(forwarding_headers::layer(None, Vec::new()))
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .service(SendToPeer(Rc::new(handles)));
        Some(stack)
    }

    /// The end of the first two stacks, for a call that this replica serves.
    fn to_local_agent(&self) -> impl HttpService + use<> {
        let BrokerState { config, drain, metrics, cap, discovery, warned_paths, replica, .. } =
            self.state;
        let security = &self.state.config.security;
        ServiceBuilder::new()
            .layer(refuse_late_sends::layer(replica.as_ref().map(|_| drain.refusing_sends.clone())))
            // Outside admission, so that the permit lasts as long as the call at the agent.
            .layer(outlast_callers::layer(cap.clone()))
            .layer(admit::layer(self.admission()))
            // After admission, so that only an admitted send takes a context, and a list takes one slot.
            .layer(isolate_tasks::layer(self.isolation()))
            .layer(filter_task_lists::layer(self.list_filter()))
            .map_future(boxed)
            // After admission, so that refusals do not show as fast calls.
            .layer(count_requests::layer(metrics.clone()))
            .layer(track_tasks::layer(track_tasks::Handles {
                metrics: metrics.clone(),
                in_set: replica.as_ref().map(|it| (it.clone(), self.task_poller(it))),
                others_want_ids: self.state.traces.is_some()
                    || config.access_log
                    || security.isolate_tasks,
            }))
            .layer(rewrite_redirects::layer(config.clone(), discovery.clone()))
            .layer(warn_of_missed_routes::layer(warned_paths.clone()))
            .layer(rewrite_cards::layer(config.clone(), discovery.clone(), security.schemes()))
            .layer(serve_reflection::layer(self.reflection()))
            .layer(translate::layer(self.translation()))
            .service(SendToAgent::new(self.agent.clone(), discovery.clone(), config))
    }

    fn call_reader(&self, read_whole: ReadWhole) -> CallReader {
        CallReader {
            discovery: self.state.discovery.clone(),
            read_ahead: self.state.read_ahead.clone(),
            read_whole,
            cap: self.state.cap.clone(),
            drain_deadline: self.state.drain.deadline.clone(),
            public_base: self.state.config.public_base_url.clone(),
            access_control: self.state.access_control.clone(),
            source: Source::Caller,
            is_strict: self.state.config.security.isolate_tasks,
        }
    }

    fn isolation(&self) -> Option<Rc<isolate_tasks::Handles>> {
        let owners = self.state.task_owners.clone()?;
        Some(Rc::new(isolate_tasks::Handles { owners, replicas: self.owners.clone() }))
    }

    fn list_filter(&self) -> Option<filter_task_lists::Handles> {
        let owners = self.state.task_owners.clone()?;
        Some(filter_task_lists::Handles {
            owners,
            large_list: self.state.large_filtered_list.clone(),
        })
    }

    fn router(&self) -> Option<Rc<Router>> {
        Some(Rc::new(Router {
            replica: self.state.replica.clone()?,
            siblings: self.siblings.clone()?,
            owners: self.owners.clone()?,
            balancer: self.balancer.clone()?,
            discovery: self.state.discovery.clone(),
            metrics: self.state.metrics.clone(),
        }))
    }

    /// In a set the daemon may set a cap at any time, so calls are always counted there.
    fn admission(&self) -> Option<Rc<admit::Handles>> {
        let BrokerState { config, cap, drain, metrics, replica, .. } = self.state;
        let lender =
            self.siblings.clone().map(|siblings| SlotBorrower { siblings, cap: cap.clone() });
        let handles = admit::Handles {
            waiter: SlotWaiter {
                admission: Admission::new(cap.clone(), lender),
                read_ahead: self.state.read_ahead.clone(),
                too_late: drain.refusing_sends.clone(),
                metrics: metrics.clone(),
                meter: replica.as_ref().map(|it| it.meter.clone()),
                balancer: self.balancer.clone(),
            },
            trusted_proxies: config.trusted_proxies.clone(),
            tasks: replica.as_ref().map(|it| it.tasks.clone()),
        };
        let has_limit = config.max_in_flight.is_some() || config.admission.per_caller > 0;
        (has_limit || replica.is_some()).then(|| Rc::new(handles))
    }

    fn task_poller(&self, replica: &Arc<Replica>) -> Rc<TaskPoller> {
        Rc::new(TaskPoller {
            replica: replica.clone(),
            cap: self.state.cap.clone(),
            agent: self.agent.clone(),
            discovery: self.state.discovery.clone(),
            timeout: self.state.config.probe_time,
        })
    }

    fn translation(&self) -> Option<translate::Handles> {
        let BrokerState { config, metrics, discovery, translated_replies, .. } = self.state;
        config.translate.then(|| translate::Handles {
            discovery: discovery.clone(),
            for_replies: Rc::new(ReplyHandles {
                metrics: metrics.clone(),
                agent: config.agent.clone(),
                reply_budget: translated_replies.clone(),
            }),
        })
    }

    fn reflection(&self) -> serve_reflection::Handles {
        serve_reflection::Handles {
            agent: self.agent.clone(),
            discovery: self.state.discovery.clone(),
            allows_passthrough: self.state.config.passthrough,
            probe_time: self.state.config.probe_time,
        }
    }
}
