"""Processes, the broker, and what it has counted."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import httpx
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

KYNOMESH = os.environ["KYNOMESH"]
# Each binding's name in a card, and its label in the metrics.
BINDINGS = {"JSONRPC": "jsonrpc", "HTTP+JSON": "rest", "GRPC": "grpc"}
PATIENCE_SECONDS = 60
PROGRAMS = Path(__file__).parents[1] / "e2e/programs"


def until(what, attempt, seconds=PATIENCE_SECONDS):
    """Returns the first result of `attempt` that is true."""
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    """A port in TIME_WAIT, which the kernel gives only to a server that names it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        with socket.create_connection(free.getsockname()):
            free.accept()[0].close()
        return free.getsockname()[1]


@contextlib.contextmanager
def calling(program, *args):
    """Yields what the program has found, which is filled in at the end."""
    command = [sys.executable, PROGRAMS / f"{program}.py", *map(str, args)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        found = {}
        yield found
        found |= json.loads(caller.communicate(timeout=120)[0])


class Process(subprocess.Popen):
    """Its output goes to a file, which is shown when the test fails."""

    def __init__(self, command, directory, env=None):
        log, name = tempfile.mkstemp(dir=directory)
        self.log = Path(name)
        env = os.environ | {"KYNOMESH_LOG_FORMAT": "json", "TMPDIR": str(directory)} | (env or {})
        super().__init__(command, stdout=log, stderr=log, env=env)
        os.close(log)

    def __exit__(self, *_):
        self.kill()
        self.wait()
        print(self.log.read_text())

    def line_with(self, *texts):
        def find():
            assert self.poll() is None, f"{self.args} has ended"
            lines = self.log.read_text().split("\n")[:-1]
            return next((line for line in lines if all(text in line for text in texts)), None)

        return until(texts, find)

    def listening(self):
        return json.loads(self.line_with('"listening"'))


class Broker:
    """A ready broker on free ports. `agent` is an address, or a process that has printed one."""

    def __init__(self, start, agent, *flags):
        address = agent if isinstance(agent, str) else f"http://{agent.listening()['http']}"
        ports = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]
        listening = start(KYNOMESH, "broker", f"--agent={address}", *ports, *flags).listening()
        self.address, self.admin = listening["listen"], listening["admin"]
        self.url = f"http://{self.address}"
        until("readiness", lambda: httpx.get(f"http://{self.admin}/readyz").is_success)

    def metrics(self):
        return httpx.get(f"http://{self.admin}/metrics").text

    def counted(self, metric):
        """The counter's value for each binding on which it is not 0."""
        samples = dict(line.rsplit(" ", 1) for line in self.metrics().splitlines())
        values = {
            binding: int(samples[f'{metric}{{transport="{label}"}}'])
            for binding, label in BINDINGS.items()
        }
        return {binding: value for binding, value in values.items() if value}

    def assert_carried(self, binding, calls):
        """A client that follows an unrewritten card also succeeds, so this is the proof."""
        until("the calls to end", lambda: not self.counted("broker_inflight_requests"))
        assert self.counted("broker_requests_total") == {binding: calls}

    def assert_reflects(self, sdk_file):
        """The schema that the broker serves must mean what the SDK's does."""
        service = sdk_file.services_by_name["A2AService"]
        with grpc.insecure_channel(self.address) as channel:
            pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
            assert wire_schema(pool.FindServiceByName(service.full_name).file) == wire_schema(
                sdk_file
            )


def wire_schema(file):
    def name(descriptor):
        return descriptor and descriptor.full_name

    def field(it):
        kind = (it.type, it.is_repeated, name(it.message_type), name(it.enum_type))
        return (it.name, it.json_name, it.has_presence, name(it.containing_oneof), kind)

    methods = file.services_by_name["A2AService"].methods
    return {
        **{
            it.name: (name(it.input_type), name(it.output_type), it.server_streaming)
            for it in methods
        },
        **{
            key: {it.number: it.name for it in enum.values}
            for key, enum in file.enum_types_by_name.items()
        },
        **{
            key: {it.number: field(it) for it in message.fields}
            for key, message in file.message_types_by_name.items()
        },
    }
