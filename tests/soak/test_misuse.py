"""Callers that misbehave, at a broker of the test's own. Others are served meanwhile, and it recovers."""

import contextlib
import os
import resource
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from callers import KINDS, Caller, VisibleFailure
from harness import KYNOMESH, Broker, until

POST = b"POST %s HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n"
SEND = b'{"message":{"messageId":"1","role":"ROLE_USER","parts":[{"text":"hello"}]}}'
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE = 0, 1, 3, 4, 8
END_STREAM, END_HEADERS, CANCEL = 1, 4, 8

resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)


@pytest.fixture
def broker(start):
    """Afterwards it has to be as it was."""
    made = []

    def broker(*flags, work_time="0s", descriptors=8192):
        agent = start(
            KYNOMESH, "sample-agent", "--port=0", "--grpc-port=0", f"--work-time={work_time}"
        )

        def limited(*command):
            made.append(start("prlimit", f"--nofile={descriptors}", *command))
            return made[0]

        made.append(Broker(limited, agent, *flags))
        return made[1]

    yield broker
    process, broker = made
    until("its calls to end", lambda: not broker.counted("broker_inflight_requests"))
    until("its descriptors to close", lambda: len(os.listdir(f"/proc/{process.pid}/fd")) < 40)
    assert_serves(Caller(broker.address))


def assert_serves(caller):
    for kind in KINDS:
        assert "TASK_STATE_COMPLETED" in caller.send(kind, "other")
    caller.close()


@contextlib.contextmanager
def connections(broker, count):
    host, port = broker.address.split(":")
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(socket.create_connection((host, port), 60)) for _ in range(count)
        ]


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def http2_send(stream):
    fields = {":method": "POST", ":scheme": "http", ":path": "/a2a/rest/message:stream"}
    fields |= {":authority": "a", "a2a-version": "1.0", "content-type": "application/json"}
    block = "".join(f"\0{len(name):c}{name}{len(text):c}{text}" for name, text in fields.items())
    return frame(HEADERS, END_HEADERS, stream, block.encode()) + frame(
        DATA, END_STREAM, stream, SEND
    )


@pytest.mark.parametrize(
    "beginning",
    [
        POST % b"/a2a/jsonrpc" + b"x-slow: ",
        POST % b"/a2a/jsonrpc" + b'content-length: 9999\r\n\r\n{"id":1,"method":"SendMessage",',
        POST % b"/a2a/rest/message:send" + b"content-length: 9999\r\n\r\n{",
    ],
    ids=["head", "jsonrpc body", "rest body"],
)
def test_a_thousand_slow_callers_take_no_slot_and_are_sent_away(broker, beginning):
    broker = broker("--max-in-flight=2")
    with connections(broker, 1000) as slow:
        for each in slow:
            each.sendall(beginning)
        for _ in range(15):
            time.sleep(1)
            assert_serves(Caller(broker.address))
            for each in slow:
                each.sendall(b" ")
        assert {each.recv(12) for each in slow} == {b"HTTP/1.1 408"}


def test_a_large_body_that_stalls_gives_its_slot_back(broker):
    broker = broker("--max-in-flight=2")
    with connections(broker, 1) as [slow]:
        slow.sendall(
            POST % b"/a2a/rest/message:send" + b"content-length: 999999\r\n\r\n" + b" " * 99999
        )
        until("its slot", lambda: broker.counted("broker_inflight_requests"))
        assert slow.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("pause", [0, 0.005], ids=["at once", "once they have begun"])
def test_a_flood_of_resets_leaves_nothing_behind(broker, pause):
    broker = broker(work_time="100ms")

    def flood():
        # The broker may end a connection that resets too much.
        with connections(broker, 1) as [connection], contextlib.suppress(ConnectionError):
            connection.sendall(PREFACE + frame(SETTINGS, 0, 0, b""))
            for first in range(1, 2000, 200):
                streams = range(first, first + 200, 2)
                connection.sendall(b"".join(map(http2_send, streams)))
                time.sleep(pause)
                resets = (frame(RST_STREAM, 0, it, CANCEL.to_bytes(4)) for it in streams)
                connection.sendall(b"".join(resets))

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            floods = [pool.submit(flood) for _ in range(20)]
            assert_serves(Caller(broker.address))
            for each in floods:
                each.result()


def test_with_more_connections_than_descriptors_it_refuses_newcomers_and_serves_the_rest(broker):
    broker = broker(descriptors=256)
    early = Caller(broker.address)
    early.send("rest", "early"), early.send("grpc", "early")
    with connections(broker, 500):
        with pytest.raises(VisibleFailure):
            Caller(broker.address).send("rest", "late")
        assert httpx.get(f"http://{broker.admin}/readyz").is_success
        assert_serves(early)


def test_with_more_streams_than_descriptors_it_refuses_them_and_stays_ready(broker):
    broker = broker(descriptors=256, work_time="3s")
    with connections(broker, 1) as [greedy]:
        greedy.sendall(PREFACE + frame(SETTINGS, 0, 0, b""))
        greedy.sendall(frame(WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4)))
        greedy.sendall(b"".join(map(http2_send, range(1, 1001, 2))))
        until("refusals", lambda: broker.counted("broker_failed_total"))
        assert httpx.get(f"http://{broker.admin}/readyz").is_success
        answers = b""
        while b"TASK_STATE_COMPLETED" not in answers:
            answers += greedy.recv(1 << 16)
        assert b"TOO_MANY_CONNECTIONS" in answers and b"AGENT_UNREACHABLE" not in answers
