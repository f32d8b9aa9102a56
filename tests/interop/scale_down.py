"""Long tasks and first chats through changes under `kynomesh up`. `make scenarios` runs it."""

import json
import time

import httpx
import pytest
from harness import calling, until
from recorded_set import RecordedSet

CHATS = 100
HOLD, GRACE = 4, 10


def agent_of(the_set):
    return the_set.overview()["agentdeploys"][0]


def gone(the_set):
    return len(the_set.logged("has drained and gone"))


def test_a_long_task_finishes_on_a_cordoned_replica_which_a_surge_takes_back(start, tmp_path):
    scale = {"min": 2, "max": 2, "replicaCapacity": 5}
    times = {"conversations": {"holdSeconds": HOLD}, "terminationGracePeriodSeconds": GRACE}
    the_set = RecordedSet(start, tmp_path, scale=scale, **times)
    the_set.until_replicas(2)
    urls = []
    for name in ["a-1", "a-2"]:
        line = the_set.runner.line_with(f"[{name} broker]", '"listening"')
        record = json.loads(line.split("] ", 1)[1])
        urls += [f"http://{record['listen']}", f"http://{record['admin']}/metrics"]
        until("its sibling", lambda it=urls[-1]: "broker_ready_siblings 1" in httpx.get(it).text)

    seconds = 10 * (HOLD + GRACE)
    with calling("outlast", seconds, the_set.daemon, *urls) as found:
        ends = time.monotonic() + seconds
        the_set.edit(scale=scale | {"min": 1})
        until("a replica to go", lambda: gone(the_set), seconds + 60)
        gone_after = time.monotonic() - ends
        assert gone_after > -1, "it has gone before its task's end"
    print(f"took work after {found['took_work_after']:.1f} s; gone after {gone_after:.1f} s")
    assert found["states"] == ["TASK_STATE_COMPLETED"] * 2
    assert found["took_work_after"] < 3 and gone_after < 15


@pytest.mark.parametrize("change", ["scale-down", "rollout"])
def test_first_chats_keep_their_history(start, tmp_path, change):
    the_set = RecordedSet(start, tmp_path, scale={"min": 3, "max": 3}, conversations={})
    the_set.until_replicas(3)

    def leaving():
        return gone(the_set) + sum(it["state"] != "ready" for it in old())

    def old():
        return [it for it in agent_of(the_set)["replicas"] if it["version"] == "1"]

    with calling("chat", f"{the_set.url.rstrip('/')}/rpc", CHATS) as tally:
        if change == "rollout":
            the_set.roll_out()
        else:
            the_set.edit(scale={"min": 1, "max": 3})
        until("the change", lambda: leaving() >= (3 if change == "rollout" else 2), 120)
        # Longer than a replica that only drains would stay.
        time.sleep(20)
    assert tally == {"with history": CHATS}


def test_an_agent_proves_to_be_one_shot_and_is_then_rolled_out_at_once(start, tmp_path):
    the_set = RecordedSet(start, tmp_path, scale={"max": 1}, conversations={})
    the_set.until_replicas(1)
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}
    with httpx.Client(base_url=the_set.url, headers={"A2A-Version": "1.0"}) as http:
        for _ in range(100):
            http.post("/rest/message:send", json={"message": message}).raise_for_status()
        began = time.monotonic()
        time.sleep(280)
        assert agent_of(the_set)["holdsIdle"]
        until("the proof", lambda: not agent_of(the_set)["holdsIdle"])
    proved = time.monotonic()
    the_set.roll_out()
    until("the old replica to go", lambda: gone(the_set))
    print(f"proved after {proved - began:.0f} s; rolled out in {time.monotonic() - proved:.1f} s")


def test_the_demo_scales_down_within_three_minutes(demo):
    began = time.monotonic()
    until("a replica to go", lambda: has_fallen(demo.url), 180)
    print(f"scaled down after {time.monotonic() - began:.0f} s")


def has_fallen(daemon):
    time.sleep(1)
    agents = httpx.get(f"{daemon}api/v1/agentdeploys").json()["agentdeploys"]
    return any(it["to"] < it["from"] for agent in agents for it in agent["decisions"])
