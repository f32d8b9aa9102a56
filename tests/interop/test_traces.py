"""The broker's spans, read with OpenTelemetry's own protobuf and gRPC service."""

import base64
import json
import queue
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx
import pytest
from a2a.client import ClientConfig, create_client
from calls import collect, send
from google.protobuf import json_format
from harness import BINDINGS
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

pytestmark = pytest.mark.anyio

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class Collector(otlp_grpc.TraceServiceServicer):
    """Takes OTLP over gRPC and over HTTP. Its HTTP port also echoes a GET's headers."""

    def __init__(self):
        self.spans = queue.Queue()

    def Export(self, request, _):
        for batch in request.resource_spans:
            for span in [span for scope in batch.scope_spans for span in scope.spans]:
                pairs = [*batch.resource.attributes, *span.attributes]
                self.spans.put((span, {it.key: it.value.string_value for it in pairs}))
        return otlp.ExportTraceServiceResponse()

    def next(self, name):
        while (found := self.spans.get(timeout=60))[0].name != name:
            pass
        return found


def from_json(body):
    """OTLP's JSON has its ids in hex, where protobuf's own has base64."""

    def with_base64_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    fields = json.loads(body, object_hook=with_base64_ids)
    return json_format.ParseDict(fields, otlp.ExportTraceServiceRequest())


@pytest.fixture
def certificate(tmp_path):
    """The files of one self-signed certificate, which both ends show and both trust."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=collector"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    files = ["-out", cert, "-keyout", key]
    subprocess.run(command.split() + extensions.split() + files, check=True, capture_output=True)
    return cert, key


@pytest.fixture
def collector(monkeypatch, certificate):
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            body = self.rfile.read(int(self.headers["content-length"]))
            is_json = self.headers["content-type"] == "application/json"
            parse = from_json if is_json else otlp.ExportTraceServiceRequest.FromString
            collector.Export(parse(body), None)
            self.answer(b"")

        def do_GET(self):
            self.answer(json.dumps({k.lower(): v for k, v in self.headers.items()}).encode())

        def answer(self, body):
            self.send_response(200)
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)

    http, server = ThreadingHTTPServer(("127.0.0.1", 0), Handler), grpc.server(ThreadPoolExecutor())
    otlp_grpc.add_TraceServiceServicer_to_server(collector, server)
    ports = {"http/protobuf": http.server_port, "grpc": server.add_insecure_port("127.0.0.1:0")}
    collector.urls = {protocol: f"http://127.0.0.1:{port}" for protocol, port in ports.items()}
    collector.urls["http/json"] = collector.urls["http/protobuf"]

    cert, key = certificate
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    https = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    https.socket = tls.wrap_socket(https.socket, server_side=True)
    pair = (key.read_bytes(), cert.read_bytes())
    mutual = grpc.ssl_server_credentials([pair], cert.read_bytes(), require_client_auth=True)
    ports = {
        "http/protobuf": https.server_port,
        "grpc": server.add_secure_port("127.0.0.1:0", mutual),
    }
    collector.tls_urls = {protocol: f"https://127.0.0.1:{port}" for protocol, port in ports.items()}

    server.start()
    for each in [http, https]:
        threading.Thread(target=each.serve_forever).start()
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    yield collector
    server.stop(0)
    http.shutdown()
    https.shutdown()


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc", "GRPC"])
async def test_a_call_on_each_binding_is_a_span_with_its_task(
    start_agent, start_broker, collector, monkeypatch, protocol
):
    agent = start_agent("a2a_1.py")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.urls[protocol.lower()])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "echo")
    broker = start_broker(agent)
    for binding, label in BINDINGS.items():
        config = ClientConfig(
            supported_protocol_bindings=[binding], grpc_channel_factory=grpc.aio.insecure_channel
        )
        task = (await collect(send(await create_client(broker.url, config), "hello")))[0].task
        _, attributes = collector.next("SendStreamingMessage")
        assert attributes.items() >= {
            ("service.name", "echo"),
            ("a2a.transport", label),
            ("a2a.method", "SendStreamingMessage"),
            ("a2a.task.id", task.id),
            ("a2a.context.id", task.context_id),
            ("a2a.outcome", "completed"),
        }

    call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "absent"}}
    async with httpx.AsyncClient(headers={"A2A-Version": "1.0"}) as client:
        assert (await client.post(f"{broker.url}/rpc", json=call)).is_success
    span, attributes = collector.next("GetTask")
    assert (span.status.code, attributes["a2a.task.id"]) == (
        span.status.STATUS_CODE_ERROR,
        "absent",
    )


def test_the_agent_gets_the_brokers_span_as_its_parent(start_broker, collector, monkeypatch):
    def seen_by_the_agent():
        headers = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "a=b"}
        seen = httpx.get(start_broker(collector.urls["http/protobuf"]).url, headers=headers).json()
        return seen["traceparent"], seen["tracestate"]

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.urls["http/protobuf"])
    seen = seen_by_the_agent()
    span, _ = collector.next("passthrough")
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert seen == (f"00-{TRACE}-{span.span_id.hex()}-01", "a=b")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert seen_by_the_agent() == (f"00-{TRACE}-{PARENT}-01", "a=b")


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_spans_reach_a_collector_that_has_its_own_certificate_and_wants_one(
    start_broker, collector, certificate, monkeypatch, protocol
):
    cert, key = certificate
    for setting, value in [
        ("ENDPOINT", collector.tls_urls[protocol]),
        ("PROTOCOL", protocol),
        ("CERTIFICATE", cert),
        ("CLIENT_CERTIFICATE", cert),
        ("TRACES_CLIENT_KEY", key),
    ]:
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{setting}", str(value))
    httpx.get(f"{start_broker(collector.urls['http/protobuf']).url}/page")
    assert collector.next("passthrough")[1]["url.path"] == "/page"
