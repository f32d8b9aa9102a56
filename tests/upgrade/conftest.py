"""One old and one new broker as siblings. They stay up while a new daemon replaces the old one."""

import base64
import contextlib
import json
import socket
import threading
from pathlib import Path

import pytest
from agent import Agent
from processes import BINARIES, Broker, running, until

# The released formats' sample has identities for a daemon, and for the brokers of an agent "a".
CERTIFICATES = Path(__file__).parents[1] / "compatibility/samples/test-only-certificates-1.json"
# Each daemon has another cap, so a broker's share shows whose plan it follows.
CAPS = {"old": 4, "new": 6}


@pytest.fixture(scope="session")
def directory(tmp_path_factory):
    """It holds a folder with the files of each Secret, as a pod would mount them."""
    directory = tmp_path_factory.mktemp("set")
    for secret in json.loads(CERTIFICATES.read_text()):
        for name, data in secret.get("data", {}).items():
            file = directory / secret["metadata"]["name"] / name
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(base64.b64decode(data))
    return directory


@pytest.fixture(scope="session")
def daemon_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture(scope="session")
def brokers(directory, daemon_address):
    """By release. Each has an agent of its own, which is named for that release."""
    with contextlib.ExitStack() as started:
        brokers = {}
        for release in BINARIES:
            agent = started.enter_context(Agent(release))
            threading.Thread(target=agent.serve_forever, daemon=True).start()
            started.callback(agent.shutdown)
            flags = [
                *(f"--{port}=127.0.0.1:0" for port in ("listen", "admin-listen", "sibling-listen")),
                f"--agent={agent.url}",
                f"--daemon={daemon_address}",
                "--agent-name=a",
                f"--replica-name={release}",
                f"--identity-dir={directory / 'test-only-a-identity'}",
                "--max-in-flight=1",
            ]
            listening = started.enter_context(running(release, "broker", directory, *flags))
            brokers[release] = Broker(listening, agent)
        yield brokers


@pytest.fixture(scope="session", params=["old", "new"], ids="{}-daemon".format, autouse=True)
def cap(request, directory, daemon_address, brokers):
    """Runs a daemon until both brokers follow its plan, and yields the cap that they share."""
    cap = CAPS[request.param]
    spec = {
        "name": "a",
        "container": {},
        "scale": {"disabled": True},
        "rateLimit": {"maxInFlight": cap},
    }
    (directory / "agents.json").write_text(json.dumps([{"metadata": {}, "spec": spec}]))
    flags = [
        "--set=test-only",
        f"--listen={daemon_address}",
        f"--run-dir={directory}",
        f"--identity-dir={directory / 'test-only-daemon-identity'}",
    ]

    def has_joined(broker):
        share = broker.metric("broker_max_inflight_requests")
        return share == cap / 2 and broker.metric("broker_ready_siblings") == 1

    with running(request.param, "daemon", directory, *flags):
        until("both brokers to follow the plan", lambda: all(map(has_joined, brokers.values())))
        yield cap


@pytest.fixture(params=[("old", "new"), ("new", "old")], ids="-then-".join)
def pair(request, brokers):
    """Both brokers, in each order, once they are idle."""
    pair = [brokers[release] for release in request.param]
    until("idle brokers", lambda: not any(it.metric("broker_saturation_ratio") for it in pair))
    return pair
