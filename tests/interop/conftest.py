"""Fixtures that start processes and always end them."""

import contextlib
import sys
from pathlib import Path

import pytest
from harness import Broker, Process


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as running:
        yield lambda *command, **options: running.enter_context(
            Process(command, tmp_path, **options)
        )


@pytest.fixture
def start_agent(start):
    """Runs a script from `agents/` on the SDK that runs the test."""
    agents = Path(__file__).parent / "agents"
    return lambda script, *args: start(sys.executable, agents / script, *args)


@pytest.fixture
def start_broker(start):
    return lambda agent, *flags: Broker(start, agent, *flags)
