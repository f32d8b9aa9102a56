//! The layers that a call passes in the activator. All but the last three are the broker's own.

use std::{rc::Rc, sync::Arc, time::Duration};

use tower::ServiceBuilder;

use super::checks;
use crate::{
    activator::Sleeper,
    callers::{AccessControl, Source},
    drain::Drain,
    journal::JournalLink,
    net::{ReadAhead, SharedService, optional},
    proxy::{
        answer_for_sleeper, answer_without_waking, end_broken_event_streams,
        end_broken_grpc_streams, name_caller,
        read_call::{self, CallReader, ReadWhole},
        refuse_passthrough, send_to_broker,
    },
    telemetry::Metrics,
};

/// What the stacks of all agents share.
pub(super) struct SharedParts {
    pub(super) drain: Arc<Drain>,
    pub(super) metrics: Arc<Metrics>,
    /// So one budget bounds the bodies of all held calls.
    pub(super) read_ahead: Arc<ReadAhead>,
}

/// Also starts to load the keys with which callers are checked.
pub(super) fn build(
    sleeper: &Rc<Sleeper>,
    wake_time: Duration,
    SharedParts { drain, metrics, read_ahead }: &SharedParts,
) -> SharedService {
    let frontend = &sleeper.frontend;
    let access_control = AccessControl::new(&frontend.security, &sleeper.callers).map(Arc::new);
    access_control.iter().for_each(|it| it.start_loading_keys());
    let journal =
        frontend.journal.as_ref().map(|it| JournalLink::new(it, Some(&sleeper.membership)));
    let journal = journal.filter(|it| !it.has_shared_store);
    ServiceBuilder::new()
        .layer(read_call::layer(CallReader {
            view: sleeper.view.subscribe(),
            discovery: None,
            cap: None,
            read_ahead: read_ahead.clone(),
            read_whole: ReadWhole::Always,
            drain_deadline: drain.deadline.clone(),
            public_base: frontend.public_base_url.clone(),
            access_control,
            source: Source::Caller,
            trusted_proxies: frontend.trusted_proxies.clone(),
            is_strict: frontend.security.isolate_tasks,
        }))
        .layer(checks::layers(frontend, metrics, Some(sleeper.unserved.clone()), None, None))
        // A call that has come too early wakes the agent, whose broker then judges it.
        .layer(refuse_passthrough::layer(frontend.clone().into(), sleeper.view.subscribe(), None))
        .layer(checks::for_callers(frontend, &drain.deadline))
        .layer(name_caller::layer())
        .layer(end_broken_grpc_streams::layer(metrics.clone()))
        .layer(end_broken_event_streams::layer(None, metrics.clone()))
        .layer(answer_for_sleeper::layer(sleeper.clone()))
        .layer(optional(journal.map(|link| answer_without_waking::layer(sleeper.clone(), link))))
        .service(send_to_broker::service(send_to_broker::Handles {
            sleeper: sleeper.clone(),
            wake_time,
            too_late: drain.refusing_sends.clone(),
        }))
}
