"""Mixed calls to four replicas, while one process after another is killed or paused."""

import collections
import dataclasses
import itertools
import os
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from callers import KINDS, Caller, VisibleFailure
from faults import Fault, Set
from harness import until

SEED, CALLS = int(os.environ["SEED"]), int(os.environ["CALLS"])
LONGEST_SECONDS = 1200
CALLERS = 16
REPLICAS = [f"a-{number}" for number in range(1, 5)]
# Its broker is paused and never killed, so that any leak has the whole run to show.
WITNESS = "a-1 broker"
PROCESSES = ["daemon", *REPLICAS, *(f"{name} broker" for name in REPLICAS)]
# A call can be written to a sibling's connection before this end has seen it close.
NOTICE_SECONDS = 0.25


@dataclasses.dataclass
class Failure:
    """For a look at a task, `id_` and `began` are those of its send."""

    id_: str
    entry: str
    began: float
    ended: float
    cause: str


def keep_calling(the_set, numbers, chance, is_over):
    """Returns how many calls of each kind succeeded, and the others."""
    callers = {name: Caller(broker["listen"]) for name, broker in the_set.brokers.items()}
    succeeded, failures = collections.Counter(), []
    while not is_over():
        id_, began = str(next(numbers)), time.monotonic()
        entry, kind = chance.choice(REPLICAS), chance.choice([*KINDS, *KINDS, "abandoned"])
        # A connection that its broker's death has closed would fail a call at any later time.
        if callers[entry].opened < the_set.restarted[entry]:
            callers[entry].close()
            callers[entry] = Caller(the_set.brokers[entry]["listen"])
        try:
            if kind == "abandoned":
                callers[entry].abandon(id_)
            else:
                answer = callers[entry].send(kind, id_)
                assert "TASK_STATE_COMPLETED" in answer, f"it failed unseen: {answer}"
            succeeded[kind] += 1
            if kind != "abandoned" and chance.random() < 0.2:
                task = re.search(r'"task": ?\{.*?"id": ?"([^"]+)"', answer)[1]
                entry = chance.choice(REPLICAS)
                asker = Caller(the_set.brokers[entry]["listen"])
                try:
                    assert task in asker.jsonrpc("GetTask", {"id": task})
                finally:
                    asker.close()
                succeeded["get"] += 1
        except VisibleFailure as error:
            failures.append(Failure(id_, entry, began, time.monotonic(), f"{kind}: {error}"))
            time.sleep(0.02)
    for caller in callers.values():
        caller.close()
    return succeeded, failures


def strike(the_set, chance):
    process = chance.choice(PROCESSES)
    is_kill, seconds = chance.random() < 0.6 and process != WITNESS, chance.uniform(0.5, 6)
    pid, fault = the_set.read_log()[process], Fault(process, is_kill, time.monotonic())
    if is_kill:
        wait_for_restart = the_set.kill(process)
        wait_for_restart()
    else:
        os.kill(pid, signal.SIGSTOP)
        time.sleep(seconds)
        os.kill(pid, signal.SIGCONT)
    until(f"the set to recover from {fault}", the_set.is_whole)
    if is_kill and process.endswith("broker"):
        the_set.restarted[process.split()[0]] = time.monotonic()
    fault.ended = time.monotonic()
    return fault


def is_excused(failure, fault, ran_on):
    """Whether the call was on the replica that was struck. No fault of the daemon's excuses any."""
    replica = fault.process.split()[0]
    if replica == "daemon" or not fault.overlaps(failure.began, failure.ended):
        return False
    was_on_its_way = not ran_on and fault.is_kill and failure.began < fault.began + NOTICE_SECONDS
    return replica in [failure.entry, *ran_on] or was_on_its_way


def test_only_calls_on_a_struck_replica_fail_and_nothing_runs_twice_or_leaks(start, tmp_path):
    the_set = Set(start, tmp_path, ["--work-time=10ms"])
    numbers, chance = itertools.count(), random.Random(SEED)
    began, faults, usage, over = time.monotonic(), [], [], threading.Event()
    _, idle_descriptors = the_set.usage(WITNESS)
    with ThreadPoolExecutor(CALLERS) as pool:
        chances = [random.Random(chance.random()) for _ in range(CALLERS)]
        callers = [pool.submit(keep_calling, the_set, numbers, it, over.is_set) for it in chances]
        try:
            while (sent := next(numbers)) < CALLS + len(faults) and not any(
                it.done() for it in callers
            ):
                assert time.monotonic() - began < LONGEST_SECONDS, f"only {sent} calls in the time"
                time.sleep(2)
                usage.append(the_set.usage(WITNESS))
                faults.append(strike(the_set, chance))
        finally:
            over.set()
    succeeded = sum((it.result()[0] for it in callers), collections.Counter())
    failures = [failure for it in callers for failure in it.result()[1]]
    struck = collections.Counter(
        (re.sub(r"a-\d ?", "", it.process) or "agent", it.is_kill) for it in faults
    )
    print(f"\nseed {SEED}, {time.monotonic() - began:.0f} s: {succeeded.total()} calls succeeded")
    print(
        f"{dict(succeeded)}\n{len(failures)} failed, in {len(faults)} faults (part, killed): {dict(struck)}"
    )
    print(f"MiB and descriptors of {WITNESS}: {usage[:: max(1, len(usage) // 10)]}, {usage[-1]}")

    for gauge in ["broker_inflight_requests", "broker_background_tasks", "broker_saturation_ratio"]:
        until(f"{gauge} to be 0", lambda it=gauge: not any(the_set.metric(r, it) for r in REPLICAS))
    # What remains is one connection to and from each sibling, and one to the agent for gRPC.
    until("its descriptors to close", lambda: the_set.usage(WITNESS)[1] <= idle_descriptors + 10)
    print(f"its descriptors: {idle_descriptors} before, and {the_set.usage(WITNESS)[1]} after")
    assert usage[-1][0] - usage[len(usage) // 2][0] < 3

    assert len(the_set.runs) >= succeeded.total() - succeeded["get"]
    assert not {id_: runs for id_, runs in the_set.runs.items() if len(runs) > 1}
    unexcused = [
        (
            failure,
            the_set.runs[failure.id_],
            [it for it in faults if it.overlaps(failure.began, failure.ended)],
        )
        for failure in failures
        if not any(is_excused(failure, fault, the_set.runs[failure.id_]) for fault in faults)
    ]
    assert not unexcused, f"{len(unexcused)}, such as:\n" + "\n".join(map(str, unexcused[:20]))
