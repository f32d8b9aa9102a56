"""The installation, and a namespace for each test."""

import uuid

import pytest
from cluster import Namespace, install, kubectl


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
    print(
        kubectl(
            "-n", "kynomesh-system", "logs", "--tail=20", "-l", "app.kubernetes.io/part-of=kynomesh"
        )
    )
    kubectl("delete", "namespace", namespace.name, "--wait=false")
