"""Sends on each binding, made on connections that are kept. No call is tried again."""

import http.client
import json
import time

import grpc
from a2a.types import SendMessageRequest
from a2a.types.a2a_pb2_grpc import A2AServiceStub
from google.protobuf.json_format import MessageToJson, ParseDict

KINDS = ("jsonrpc", "jsonrpc_stream", "rest", "rest_stream", "grpc", "grpc_stream")
HEADERS = {"a2a-version": "1.0", "content-type": "application/json"}
# Without the first two, gRPC waits up to two minutes before it tries a restarted broker.
CHANNEL = [
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
]
PATIENCE_SECONDS = 60


class VisibleFailure(Exception):
    """The caller has been told that its call failed."""


def message(id_):
    return {"message": {"messageId": id_, "role": "ROLE_USER", "parts": [{"text": "hello"}]}}


class Caller:
    def __init__(self, address):
        self.http = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
        self.channel = grpc.insecure_channel(address, CHANNEL)
        self.opened = time.monotonic()
        self.stub = A2AServiceStub(self.channel)

    def close(self):
        self.http.close()
        self.channel.close()

    def send(self, kind, id_):
        """Returns the whole answer as JSON text."""
        params, streams = message(id_), kind.endswith("stream")
        if kind.startswith("rest"):
            return self.request(f"/a2a/rest/message:{'stream' if streams else 'send'}", params)
        if kind.startswith("jsonrpc"):
            return self.jsonrpc("SendStreamingMessage" if streams else "SendMessage", params)
        method = self.stub.SendStreamingMessage if streams else self.stub.SendMessage
        options = {"metadata": [("a2a-version", "1.0")], "timeout": PATIENCE_SECONDS}
        try:
            answer = method(ParseDict(params, SendMessageRequest()), **options)
            return "".join(
                MessageToJson(it, indent=None) for it in (answer if streams else [answer])
            )
        except grpc.RpcError as error:
            assert error.code() != grpc.StatusCode.DEADLINE_EXCEEDED, "the call hung"
            raise VisibleFailure(f"{error.code().name}: {error.details()}") from None

    def jsonrpc(self, method, params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.request("/a2a/jsonrpc", call)

    def abandon(self, id_):
        """Leaves a stream after its first event."""
        self.request("/a2a/rest/message:stream", message(id_), http.client.HTTPResponse.readline)
        self.http.close()

    def request(self, path, body, read=http.client.HTTPResponse.read):
        try:
            self.http.request("POST", path, json.dumps(body).encode(), HEADERS)
            reply = self.http.getresponse()
            text = read(reply).decode()
        except (ConnectionError, http.client.HTTPException) as error:
            self.http.close()
            raise VisibleFailure(repr(error)) from None
        if reply.status != 200 or '"error"' in text:
            raise VisibleFailure(f"{reply.status}: {text[-200:]}")
        return text
