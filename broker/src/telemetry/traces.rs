//! Exports spans over OTLP, as the standard `OTEL_*` variables say.

use std::{env, time::Duration};

use http::HeaderMap;
use opentelemetry::{
    Context, Key, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanKind, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use tokio::task::spawn_blocking;
use tonic::transport::ClientTlsConfig;
use tower::BoxError;

use crate::config::Config;

/// For one export over plain HTTP, and for the last spans at the end.
const EXPORT_TIME: Duration = Duration::from_secs(10);
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// Nothing, unless the variables ask for spans. Call it inside a runtime's context, but
    /// not from a task: the HTTP exporter blocks while it is built.
    pub(crate) fn from_variables(config: &Config) -> Result<Option<Self>, BoxError> {
        let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let endpoint = otlp_variable("ENDPOINT");
        if is("OTEL_SDK_DISABLED", "true")
            || is("OTEL_TRACES_EXPORTER", "none")
            || endpoint.is_none() && !is("OTEL_TRACES_EXPORTER", "otlp")
        {
            return Ok(None);
        }
        // A machine that has no root certificates can still export in plaintext.
        let is_secure = endpoint.is_some_and(|it| it.starts_with("https:"));
        let builder = SpanExporter::builder();
        let exporter =
            match (otlp_variable("PROTOCOL").as_deref().unwrap_or("http/protobuf"), is_secure) {
                ("grpc", true) => builder
                    .with_tonic()
                    .with_tls_config(ClientTlsConfig::new().with_native_roots())
                    .build(),
                ("grpc", false) => builder.with_tonic().build(),
                ("http/protobuf", true) => builder.with_http().build(),
                ("http/protobuf", false) => {
                    let client = reqwest::blocking::Client::builder()
                        .tls_certs_only([])
                        .timeout(EXPORT_TIME);
                    builder.with_http().with_http_client(client.build()?).build()
                }
                (other, _) => {
                    return Err(
                        format!("the protocol is {other:?}; write grpc or http/protobuf").into()
                    );
                }
            };
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter?);
        let provider = provider.with_resource(resource(config)).build();
        Ok(Some(Self { tracer: provider.tracer("kynomesh-broker"), provider }))
    }

    /// Starts a span below the caller's, and names it to the agent as the parent of its own.
    pub(super) fn begin(&self, name: &'static str, headers: &mut HeaderMap) -> Context {
        let propagator = TraceContextPropagator::new();
        let parent = propagator.extract_with_context(&Context::new(), &HeaderExtractor(headers));
        let span = self.tracer.span_builder(name).with_kind(SpanKind::Server);
        let context = parent.with_span(span.start_with_context(&self.tracer, &parent));
        propagator.inject_context(&context, &mut HeaderInjector(headers));
        context
    }

    pub(crate) async fn flush(&self) {
        let provider = self.provider.clone();
        let _ = spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIME)).await;
    }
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

fn otlp_variable(setting: &str) -> Option<String> {
    ["TRACES_", ""]
        .iter()
        .find_map(|signal| variable(&format!("OTEL_EXPORTER_OTLP_{signal}{setting}")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
