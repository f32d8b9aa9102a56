//! Starts spans, and passes the W3C trace context on to the agent.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use kynomesh_a2a::headers::list_items;
use opentelemetry::{
    Context, Key, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanKind, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::exporter;
use crate::{config::Config, net::headers};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// How long the last spans may take when the broker stops.
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// Nothing, unless the variables ask for spans. Bad ones give a warning, and never stop traffic.
    pub(crate) fn from_variables(config: &Config) -> Option<Self> {
        let exporter = exporter::from_variables()
            .inspect_err(|cause| warn!(%cause, "not exporting traces; check the OTEL_* variables"));
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter.ok()??);
        let provider = provider.with_resource(resource(config)).build();
        Some(Self { tracer: provider.tracer("kynomesh-broker"), provider })
    }

    /// Starts a span below the caller's, and names it to the agent as the parent of its own.
    pub(super) fn begin(&self, name: &'static str, headers: &mut HeaderMap) -> Context {
        // Two parents make one invalid value, and so a new trace.
        headers::join(headers, TRACEPARENT, ",");
        let state = joined_trace_state(headers);
        set_trace_state(headers, state.clone());
        let propagator = TraceContextPropagator::new();
        let parent = propagator.extract_with_context(&Context::new(), &HeaderExtractor(headers));
        let span = self.tracer.span_builder(name).with_kind(SpanKind::Server);
        let context = parent.with_span(span.start_with_context(&self.tracer, &parent));
        propagator.inject_context(&context, &mut HeaderInjector(headers));
        // The broker adds nothing to the state. It belongs to the caller's trace, if there is one.
        set_trace_state(headers, state.filter(|_| parent.span().span_context().is_valid()));
        context
    }

    pub(crate) async fn flush(&self) {
        let provider = self.provider.clone();
        let _ = spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIME)).await;
    }
}

/// All `tracestate` fields as one, without the spaces and empty items that the library refuses.
fn joined_trace_state(headers: &HeaderMap) -> Option<HeaderValue> {
    let items: Vec<_> =
        list_items(headers.get_all(TRACESTATE)).filter(|it| !it.is_empty()).collect();
    HeaderValue::try_from(items.join(&b',')).ok().filter(|state| !state.is_empty())
}

fn set_trace_state(headers: &mut HeaderMap, state: Option<HeaderValue>) {
    match state {
        Some(state) => headers.insert(TRACESTATE, state),
        None => headers.remove(TRACESTATE),
    };
}

/// Unless the variables name the service, it is the agent.
fn resource(config: &Config) -> Resource {
    let named = Resource::builder().build().get(&Key::new("service.name"));
    let replica =
        config.membership.iter().map(|it| KeyValue::new("service.instance.id", it.replica.clone()));
    let resource = Resource::builder().with_attributes(replica);
    match named.filter(|name| !name.as_str().starts_with("unknown_service")) {
        Some(_) => resource.build(),
        None => {
            let agent = config.membership.as_ref().map_or("kynomesh-broker", |it| &it.agent);
            resource.with_service_name(agent.to_owned()).build()
        }
    }
}
