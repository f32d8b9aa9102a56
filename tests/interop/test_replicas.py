"""Four replicas of a stock agent that keeps its tasks in memory, under `kynomesh up`."""

import itertools

import httpx
from harness import until

ROUNDS = 200


def total(brokers, series):
    lines = [line for url in brokers.values() for line in httpx.get(url).text.splitlines()]
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


def test_a_thousand_follow_ups_reach_their_owner(start_replicas):
    brokers = start_replicas("a2a_1.py")
    # Each call has a connection of its own, to the next broker in turn.
    http = httpx.Client(headers={"A2A-Version": "1.0", "Connection": "close"}, timeout=60)
    urls = itertools.cycle(brokers)

    def call(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(f"{next(urls)}/rpc", json=body).json()["result"]

    def send(text, blocks=True, **ids):
        message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]} | ids
        return call(
            "SendMessage", message=message, configuration={"returnImmediately": not blocks}
        )["task"]

    for _ in range(ROUNDS):
        asked = send("ask")
        assert call("GetTask", id=asked["id"])["contextId"] == asked["contextId"]
        assert send("hello", taskId=asked["id"])["status"]["state"] == "TASK_STATE_COMPLETED"
        waiting = send("wait", blocks=False, contextId=asked["contextId"])
        with http.stream("GET", f"{next(urls)}/rest/tasks/{waiting['id']}:subscribe") as events:
            assert waiting["id"] in next(events.iter_lines())
        assert call("CancelTask", id=waiting["id"])["status"]["state"] == "TASK_STATE_CANCELED"
        next(urls)

    # Of each round's five follow-ups, the fourth comes back to the broker that took the first call.
    assert total(brokers, 'broker_forwarded_total{reason="owner"}') == 4 * ROUNDS
    assert total(brokers, "broker_unowned_total") == 0
    listed, page = [], {}
    while not listed or page.get("nextPageToken"):
        page = call("ListTasks", pageSize=70, pageToken=page.get("nextPageToken", ""))
        listed += [task["id"] for task in page["tasks"]]
    assert len(listed) == len(set(listed)) == page["totalSize"] == 2 * ROUNDS


def test_a_private_card_that_one_replica_has_served_gives_all_of_them_its_routes(start_replicas):
    brokers = start_replicas("private_card.py")
    card = f"{next(iter(brokers))}/.well-known/agent-card.json"
    assert httpx.get(card, headers={"authorization": "Bearer t"}).is_success

    def is_counted(url):
        httpx.post(f"{url}/private/rpc", json={}).raise_for_status()
        return total({url: brokers[url]}, 'broker_requests_total{transport="jsonrpc"}')

    for url in brokers:
        until(f"{url} to know the route", lambda url=url: is_counted(url))
