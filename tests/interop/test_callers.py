"""Stock a2a-sdk 1.x clients get in with a key, or with a token from a real OpenID provider."""

import os

import grpc
import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.client.auth import AuthInterceptor, CredentialService
from a2a.types import (
    CancelTaskRequest,
    GetExtendedAgentCardRequest,
    GetTaskRequest,
    ListTasksRequest,
    SubscribeToTaskRequest,
    Task,
    TaskState,
)
from a2a.utils.errors import A2AError, TaskNotFoundError
from calls import collect, send, use_every_task_operation
from harness import BINDINGS, free_port, until

pytestmark = pytest.mark.anyio


class OneCredential(CredentialService):
    """The client asks it for each scheme that the card declares."""

    def __init__(self, scheme, credential):
        self.credentials = {scheme: credential}

    async def get_credentials(self, security_scheme_name, context):
        return self.credentials.get(security_scheme_name)


def connect(url, binding, scheme, credential):
    config = ClientConfig(
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[binding],
    )
    interceptor = AuthInterceptor(OneCredential(scheme, credential))
    return create_client(url, config, interceptors=[interceptor])


@pytest.fixture
def issuer(start):
    url = f"http://127.0.0.1:{(port := free_port())}"
    start(os.environ["OIDC_PROVIDER"], f"--port={port}").line_with(url)
    return url


def log_in(issuer, user, client="team"):
    """The authorization code flow. Returns the ID token, whose audience is the client."""
    common = {"client_id": client, "redirect_uri": "http://localhost/done"}
    query = common | {"response_type": "code", "scope": "openid"}
    answer = httpx.post(f"{issuer}/oauth2/authorize", params=query, data={"sub": user})
    code = httpx.URL(answer.headers["location"]).params["code"]
    grant = common | {"grant_type": "authorization_code", "code": code, "client_secret": "any"}
    return httpx.post(f"{issuer}/oauth2/token", data=grant).json()["id_token"]


@pytest.fixture
def broker(start_agent, start_broker, issuer, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "alice").write_text("alices-key\n")
    flags = [f"--api-keys-dir={tmp_path}/keys", f"--jwt-issuer={issuer}", "--jwt-audience=team"]
    return start_broker(start_agent("a2a_1.py"), *flags)


@pytest.mark.parametrize("binding", BINDINGS)
async def test_each_caller_uses_every_operation_and_sees_only_its_own(broker, issuer, binding):
    # The two have the same name, and are not the same caller.
    by_key = await connect(broker.url, binding, "kynomeshApiKey", "alices-key")
    by_token = await connect(broker.url, binding, "kynomeshJwt", log_in(issuer, "alice"))
    for client in (by_key, by_token):
        await use_every_task_operation(client)
        extended = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
        assert set(extended.security_schemes) == {"kynomeshApiKey", "kynomeshJwt"}

    first = await by_key.list_tasks(ListTasksRequest(page_size=1))
    rest = await by_key.list_tasks(ListTasksRequest(page_token=first.next_page_token))
    assert (first.total_size, len(first.tasks), len(rest.tasks)) == (2, 1, 1)
    assert not rest.next_page_token
    for task in (*first.tasks, *rest.tasks):
        with pytest.raises(TaskNotFoundError):
            await by_token.get_task(GetTaskRequest(id=task.id))
        with pytest.raises(TaskNotFoundError):
            await by_token.cancel_task(CancelTaskRequest(id=task.id))
        with pytest.raises(TaskNotFoundError):
            await collect(send(by_token, "mine now", task))

    for scheme, credential in [("none", ""), ("kynomeshJwt", log_in(issuer, "alice", "another"))]:
        with pytest.raises(A2AError, match=r"401|UNAUTHENTICATED"):
            await collect(send(await connect(broker.url, binding, scheme, credential), "hello"))
    until("the refusals", lambda: 'caller="anonymous",decision="denied"} 2' in broker.metrics())


@pytest.mark.parametrize("binding", BINDINGS)
async def test_the_secured_example_keeps_callers_apart_with_no_setting_for_that(up, binding):
    entry, _ = up("secured.yaml", "front")
    alice, bob = [
        await connect(entry, binding, "kynomeshApiKey", f"example-key-of-{name}")
        for name in ("alice", "bob")
    ]
    task = (await collect(send(alice, "ask")))[0].task
    assert not (await bob.list_tasks(ListTasksRequest())).tasks
    for attempt in (
        bob.get_task(GetTaskRequest(id=task.id)),
        bob.cancel_task(CancelTaskRequest(id=task.id)),
        collect(bob.subscribe(SubscribeToTaskRequest(id=task.id))),
        collect(send(bob, "mine now", task)),
    ):
        with pytest.raises(TaskNotFoundError):
            await attempt
    with pytest.raises(A2AError, match=r"context|400"):
        await collect(send(bob, "mine now", Task(context_id=task.context_id)))

    [listed] = (await alice.list_tasks(ListTasksRequest())).tasks
    assert (listed.id, listed.status.state) == (task.id, TaskState.TASK_STATE_INPUT_REQUIRED)
    last = (await collect(send(alice, "hello", task)))[-1]
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
