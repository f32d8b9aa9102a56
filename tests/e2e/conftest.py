"""The installation, and a namespace for each test."""

import contextlib
import uuid

import pytest
from cluster import CommandFailed, Namespace, install, kubectl


def pytest_configure(config):
    config.addinivalue_line("markers", "long: `make scenarios` runs it, and CI does not")


@pytest.fixture(scope="session", autouse=True)
def installed():
    install()


@pytest.fixture
def ns():
    namespace = Namespace(f"e2e-{uuid.uuid4().hex[:8]}")
    kubectl("create", "namespace", namespace.name)
    yield namespace
    # pytest shows these when the test has failed.
    print(namespace.kubectl("get", "as,ad,pods", "-o", "wide"))
    print(namespace.kubectl("get", "events", "--field-selector=type=Warning"))
    # A controller's pod that is starting or going has no log.
    with contextlib.suppress(CommandFailed):
        pods = ["-n", "kynomesh-system", "-l", "app.kubernetes.io/part-of=kynomesh"]
        print(kubectl("logs", "--tail=20", *pods))
    kubectl("delete", "namespace", namespace.name, "--wait=false")
