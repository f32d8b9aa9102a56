"""Stock a2a-sdk 1.x clients get in with a key, or with a token from a real OpenID provider."""

import pytest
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
from credentials import connect, log_in, start_issuer
from harness import BINDINGS, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def issuer(start):
    return start_issuer(start)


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
