//! The layers that a call passes in the activator. All but the last two are the broker's own.

use std::{rc::Rc, sync::Arc, time::Duration};

use tower::ServiceBuilder;

use crate::{
    activator::Sleeper,
    admission::Cap,
    callers::{AccessControl, Source},
    config::Config,
    drain::Drain,
    net::{ReadAhead, SharedService},
    proxy::{
        answer_for_sleeper, check_caller, check_connection, check_request,
        end_broken_event_streams, end_broken_grpc_streams, forwarding_headers, name_caller,
        read_call::{self, CallReader, ReadWhole},
        record_calls, render_errors, rewrite_cards,
        send_to_broker::{self, SendToBroker},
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
    config: &Arc<Config>,
    wake_time: Duration,
    SharedParts { drain, metrics, read_ahead }: &SharedParts,
) -> SharedService {
    let access_control = AccessControl::new(&config.security, metrics).map(Arc::new);
    access_control.iter().for_each(|it| it.start_loading_keys());
    let (discovery, has_access_control) = (&sleeper.discovery, access_control.is_some());
    let cards = ServiceBuilder::new()
        .layer(rewrite_cards::layer(config.clone(), discovery.clone(), config.security.schemes()))
        .service(answer_for_sleeper::known_card(discovery.clone()));
    let stack = ServiceBuilder::new()
        .layer(read_call::layer(CallReader {
            discovery: discovery.clone(),
            read_ahead: read_ahead.clone(),
            read_whole: ReadWhole::Always,
            cap: Arc::new(Cap::new(None)),
            drain_deadline: drain.deadline.clone(),
            public_base: config.public_base_url.clone(),
            access_control,
            source: Source::Caller,
            is_strict: false,
        }))
        .layer(record_calls::layer(None, config.access_log))
        .layer(render_errors::layer(metrics.clone()))
        .layer(check_connection::layer())
        .layer(check_caller::layer(has_access_control))
        .layer(check_request::layer())
        .layer(forwarding_headers::layer(
            config.public_base_url.as_ref(),
            config.trusted_proxies.clone(),
        ))
        .layer(name_caller::layer())
        .layer(end_broken_grpc_streams::layer(metrics.clone()))
        .layer(end_broken_event_streams::layer(config.agent.clone(), metrics.clone()))
        .layer(answer_for_sleeper::layer(answer_for_sleeper::Handles {
            sleeper: sleeper.clone(),
            config: config.clone(),
            cards: SharedService::new(cards),
            has_access_control,
        }))
        .service(SendToBroker(Rc::new(send_to_broker::Handles {
            sleeper: sleeper.clone(),
            wake_time,
            trusted_proxies: config.trusted_proxies.clone(),
            too_late: drain.refusing_sends.clone(),
        })));
    SharedService::new(stack)
}
