//! Makes the OTLP exporter that the standard `OTEL_*` variables ask for.
//!
//! The library reads the endpoint, the headers and the compression itself. It knows nothing of the
//! variables for TLS, and takes the name of a protocol only in lower case.

use std::{env, time::Duration};

use kynomesh_os::file::{MAX_PEM_KIB, read_text};
use opentelemetry_otlp::{
    Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use tower::BoxError;
use tracing::warn;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Nothing, unless the variables ask for spans. Call it inside a runtime's context, but not from a
/// task: the HTTP exporter blocks while it is built.
pub(super) fn from_variables() -> Result<Option<SpanExporter>, BoxError> {
    let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let endpoint = otlp_variable("ENDPOINT");
    if is("OTEL_SDK_DISABLED", "true")
        || is("OTEL_TRACES_EXPORTER", "none")
        || endpoint.is_none() && !is("OTEL_TRACES_EXPORTER", "otlp")
    {
        return Ok(None);
    }
    // A machine that has no root certificates can still export in plaintext.
    let tls = endpoint.filter(|it| is_secure(it)).map(|_| TlsSettings::read()).transpose()?;
    match protocol() {
        Protocol::Grpc => over_grpc(tls),
        protocol => over_http(protocol, tls),
    }
    .map(Some)
}

/// A gRPC endpoint may have no scheme, and is then secure unless a variable says otherwise.
fn is_secure(endpoint: &str) -> bool {
    match endpoint.split_once("://") {
        Some((scheme, _)) => scheme.eq_ignore_ascii_case("https"),
        None => !otlp_variable("INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("true")),
    }
}

/// OpenTelemetry asks for a warning and the default where a value is unknown.
fn protocol() -> Protocol {
    match otlp_variable("PROTOCOL").map(|it| it.to_ascii_lowercase()).as_deref() {
        Some("grpc") => Protocol::Grpc,
        Some("http/json") => Protocol::HttpJson,
        Some("http/protobuf") | None => Protocol::HttpBinary,
        Some(protocol) => {
            warn!(protocol, "using http/protobuf for traces; the others are grpc and http/json");
            Protocol::HttpBinary
        }
    }
}

/// The contents of the PEM files that the variables name.
struct TlsSettings {
    roots: Option<Vec<u8>>,
    client_cert_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsSettings {
    fn read() -> Result<Self, BoxError> {
        let read = |setting| {
            let read = |path: String| match read_text(path.as_ref(), MAX_PEM_KIB) {
                Ok(text) => Ok(text.into_bytes()),
                Err(error) => Err(format!("cannot read {path}: {error}")),
            };
            otlp_variable(setting).map(read).transpose()
        };
        let client_cert_and_key = read("CLIENT_CERTIFICATE")?.zip(read("CLIENT_KEY")?);
        Ok(Self { roots: read("CERTIFICATE")?, client_cert_and_key })
    }
}

fn over_grpc(tls: Option<TlsSettings>) -> Result<SpanExporter, BoxError> {
    let builder = SpanExporter::builder().with_tonic();
    let Some(tls) = tls else { return Ok(builder.build()?) };
    let mut config = match tls.roots {
        Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((cert, key)) = tls.client_cert_and_key {
        config = config.identity(Identity::from_pem(cert, key));
    }
    Ok(builder.with_tls_config(config).build()?)
}

fn over_http(protocol: Protocol, tls: Option<TlsSettings>) -> Result<SpanExporter, BoxError> {
    let millis = otlp_variable("TIMEOUT").and_then(|it| it.parse().ok());
    let timeout = millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let mut client = reqwest::blocking::Client::builder().timeout(timeout);
    let tls = tls.unwrap_or(TlsSettings { roots: Some(Vec::new()), client_cert_and_key: None });
    if let Some(roots) = tls.roots {
        client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots)?);
    }
    if let Some((cert, key)) = tls.client_cert_and_key {
        client = client.identity(reqwest::Identity::from_pem(&[cert, key].join(&b'\n'))?);
    }
    let builder = SpanExporter::builder().with_http().with_protocol(protocol);
    Ok(builder.with_http_client(client.build()?).build()?)
}

/// The variable for traces, or else the one for all signals.
fn otlp_variable(setting: &str) -> Option<String> {
    let of_signal = |signal| variable(&format!("OTEL_EXPORTER_OTLP_{signal}{setting}"));
    of_signal("TRACES_").or_else(|| of_signal(""))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
