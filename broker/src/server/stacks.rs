//! The layers that a call passes, in order. A reply passes them in reverse.

use std::{rc::Rc, sync::Arc};

use tower::ServiceBuilder;

use super::state::BrokerState;
use crate::{
    admission::Admission,
    net::{HttpService, SharedService, boxed},
    proxy::{
        add_cors_to_errors, admit, answer_siblings, check_connection, check_request,
        count_requests, decline_sibling_offers, end_broken_event_streams, end_broken_grpc_streams,
        forwarding_headers, outlast_callers,
        read_call::{self, CallReader, ReadWhole},
        record_calls, refuse_late_sends, refuse_passthrough, render_errors, rewrite_cards,
        rewrite_redirects,
        route::{self, Router},
        send_to_agent::SendToAgent,
        serve_reflection, track_tasks, tunnel_upgrades, warn_of_missed_routes,
    },
    replicas::{OwnerFinder, Replica, SiblingClient, SlotBorrower, TaskPoller},
    upstream::AgentClient,
};

/// One worker's stacks.
pub(super) struct Stacks {
    pub(super) callers: SharedService,
    /// Absent if the broker runs alone.
    pub(super) siblings: Option<SharedService>,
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
        siblings,
    };
    Stacks {
        callers: SharedService::new(worker.for_callers()),
        siblings: worker.for_siblings().map(SharedService::new),
    }
}

/// The shared state, and the clients that belong to one thread.
struct Worker<'a> {
    state: &'a BrokerState,
    agent: Rc<AgentClient>,
    siblings: Option<Rc<SiblingClient>>,
    owners: Option<Rc<OwnerFinder>>,
}

impl Worker<'_> {
    fn for_callers(&self) -> impl HttpService + use<> {
        let BrokerState { config, options, drain, metrics, traces, discovery, replica, .. } =
            self.state;
        let read_whole =
            replica.as_ref().map_or(ReadWhole::Never, |it| ReadWhole::IfAnyOf(it.siblings.clone()));
        ServiceBuilder::new()
            .layer(read_call::layer(self.call_reader(read_whole)))
            // Outside the errors, so that every refusal is recorded.
            .layer(record_calls::layer(traces.clone(), config.access_log))
            .layer(add_cors_to_errors::layer(self.agent.clone()))
            .layer(render_errors::layer(metrics.clone()))
            .layer(check_connection::layer())
            .layer(check_request::layer())
            .layer(refuse_passthrough::layer(config.passthrough, discovery.clone()))
            // Before the `Upgrade` header is removed.
            .layer(tunnel_upgrades::layer(drain.deadline.clone()))
            .layer(forwarding_headers::layer(
                config.public_base_url.as_ref(),
                options.trusted_proxies.clone(),
            ))
            // Outside routing, so that a sibling's stream that breaks looks broken too.
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .layer(end_broken_event_streams::layer(config.agent.clone(), metrics.clone()))
            // Before admission, so that a call counts only at the replica that serves it.
            .layer(route::layer(self.router()))
            .service(self.to_local_agent())
    }

    /// A call that a sibling has sent is never sent on, and that sibling has prepared its headers.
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
            .layer(check_request::layer())
            .layer(refuse_passthrough::layer(config.passthrough, discovery.clone()))
            .layer(end_broken_grpc_streams::layer(metrics.clone()))
            .layer(end_broken_event_streams::layer(config.agent.clone(), metrics.clone()))
            .service(self.to_local_agent());
        Some(stack)
    }

    /// The end of both stacks, for a call that this replica serves.
    fn to_local_agent(&self) -> impl HttpService + use<> {
        let BrokerState { config, drain, metrics, cap, discovery, warned_paths, replica, .. } =
            self.state;
        ServiceBuilder::new()
            .layer(refuse_late_sends::layer(replica.as_ref().map(|_| drain.refusing_sends.clone())))
            // Outside admission, so that the permit lasts as long as the call at the agent.
            .layer(outlast_callers::layer(cap.clone()))
            .layer(admit::layer(self.admission()))
            .map_future(boxed)
            // After admission, so that refusals do not show as fast calls.
            .layer(count_requests::layer(metrics.clone()))
            .layer(track_tasks::layer(track_tasks::Handles {
                metrics: metrics.clone(),
                in_set: replica.as_ref().map(|it| (it.clone(), self.task_poller(it))),
                records_calls: self.state.traces.is_some() || config.access_log,
            }))
            .layer(rewrite_redirects::layer(config.clone(), discovery.clone()))
            .layer(warn_of_missed_routes::layer(warned_paths.clone()))
            .layer(rewrite_cards::layer(config.clone(), discovery.clone()))
            .layer(serve_reflection::layer(self.reflection()))
            .service(SendToAgent::new(self.agent.clone(), discovery.clone()))
    }

    fn call_reader(&self, read_whole: ReadWhole) -> CallReader {
        CallReader {
            discovery: self.state.discovery.clone(),
            read_ahead: self.state.read_ahead.clone(),
            read_whole,
            cap: self.state.cap.clone(),
            drain_deadline: self.state.drain.deadline.clone(),
            public_base: self.state.config.public_base_url.clone(),
        }
    }

    fn router(&self) -> Option<Rc<Router>> {
        Some(Rc::new(Router {
            replica: self.state.replica.clone()?,
            siblings: self.siblings.clone()?,
            owners: self.owners.clone()?,
            cap: self.state.cap.clone(),
            discovery: self.state.discovery.clone(),
            metrics: self.state.metrics.clone(),
        }))
    }

    /// In a set the daemon may set a cap at any time, so calls are always counted there.
    fn admission(&self) -> Option<Rc<admit::Handles>> {
        let BrokerState { config, cap, metrics, replica, .. } = self.state;
        let lender =
            self.siblings.clone().map(|siblings| SlotBorrower { siblings, cap: cap.clone() });
        let handles = admit::Handles {
            admission: Admission::new(cap.clone(), lender),
            metrics: metrics.clone(),
            meter: replica.as_ref().map(|it| it.meter.clone()),
            tasks: replica.as_ref().map(|it| it.tasks.clone()),
        };
        (config.max_in_flight.is_some() || replica.is_some()).then(|| Rc::new(handles))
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

    fn reflection(&self) -> serve_reflection::Handles {
        serve_reflection::Handles {
            agent: self.agent.clone(),
            discovery: self.state.discovery.clone(),
            allows_passthrough: self.state.config.passthrough,
            probe_time: self.state.config.probe_time,
        }
    }
}
