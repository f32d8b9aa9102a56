"""The soak shares the interop tests' processes and brokers."""

import contextlib

import pytest
from harness import Process


@pytest.fixture
def start(tmp_path):
    """Its processes' logs are too long to show, and stay in `tmp_path`."""
    with contextlib.ExitStack() as running:

        def start(*command):
            process = Process(command, tmp_path)
            running.callback(process.wait)
            running.callback(process.kill)
            return process

        yield start
