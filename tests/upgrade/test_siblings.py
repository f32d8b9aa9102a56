"""What siblings do for each other works between releases, in both directions."""

from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
from processes import until


def task_owned_by(broker):
    task = broker.send("hello")
    assert task["metadata"]["servedBy"] == broker.agent.name
    return task


def test_a_task_made_on_one_is_fetched_and_continued_through_the_other(pair):
    owner, other = pair
    task = task_owned_by(owner)
    assert other.call("GetTask", id=task["id"]) == task
    follow_up = other.send("more", contextId=task["contextId"])
    assert follow_up["metadata"]["servedBy"] == owner.agent.name


def test_a_listing_merges_both_and_each_continues_the_others_pages(pair):
    for broker in pair * 3:
        task_owned_by(broker)
    tasks = [task for broker in pair for task in broker.agent.latest_first]
    tasks.sort(key=lambda task: task["status"]["timestamp"], reverse=True)

    listed, token = [], ""
    for broker in pair * len(tasks):
        page = broker.call("ListTasks", pageSize=2, pageToken=token)
        assert page["totalSize"] == len(tasks)
        listed += page["tasks"]
        if not (token := page["nextPageToken"]):
            break
    assert listed == tasks


def test_slots_are_borrowed_and_the_shared_cap_holds(pair, cap):
    borrower, lender = pair
    # A send that names a context stays with its owner, however busy that is.
    contexts = {broker: task_owned_by(broker)["contextId"] for broker in pair}
    until(
        "the slots to be free", lambda: not any(it.metric("broker_saturation_ratio") for it in pair)
    )
    borrower.agent.release.clear()
    with ThreadPoolExecutor(cap) as pool:
        try:
            calls = []
            for _ in range(cap):
                calls.append(pool.submit(borrower.send, "hold", contextId=contexts[borrower]))
                until(
                    "the call to be held or refused",
                    lambda: len(borrower.agent.held) == len(calls) or calls[-1].done(),
                )
                assert not calls[-1].done(), f"call {len(calls)} of {cap}: {calls[-1].exception()}"

            # The lender serves nothing, yet its whole share is in use.
            assert borrower.metric("broker_max_inflight_requests") == cap / 2
            assert lender.metric("broker_inflight_requests") == 0
            assert lender.metric("broker_saturation_ratio") == 1
            for broker in pair:
                with pytest.raises(HTTPError, match="429"):
                    broker.send("one too many", contextId=contexts[broker])
        finally:
            borrower.agent.release.set()
    assert {call.result()["metadata"]["servedBy"] for call in calls} == {borrower.agent.name}
    until("the slots to be given back", lambda: lender.metric("broker_saturation_ratio") == 0)
    task_owned_by(lender)
