"""Tasks on four replicas, while agents, brokers, the daemon, the journal and its database are killed."""

import collections
import contextlib
import dataclasses
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from callers import VisibleFailure
from faults import Fault, Set
from harness import until
from postgres import Postgres
from task_callers import BINDINGS, FINAL, TaskCaller

SEED, TASKS = int(os.environ["SEED"]), int(os.environ["TASKS"])
CALLERS = 16
AGENT_FLAGS = ["--work-time=30ms", "--failure-percentage=2"]
STYLES = ("blocking", "streamed", "abandoned", "non-blocking", "polled")
# How long a broker may take to have a new task committed.
WRITE_SECONDS = 0.1
STORE = ("journal", "postgres")


@dataclasses.dataclass
class Task:
    """What a caller has seen. `final` is the agent's own last state, if that came."""

    message: str
    kind: str
    id_: str
    known_at: float
    final: str | None = None
    final_at: float | None = None


def run_task(caller, number, chance, tasks):
    binding, style = chance.choice(BINDINGS), chance.choice(STYLES)
    streams, blocks = style in ("streamed", "abandoned"), style not in ("non-blocking", "polled")
    task = None

    def note(state):
        if state in FINAL:
            task.final, task.final_at = state, time.monotonic()

    for id_, state in caller.start(binding, number, streams, blocks):
        if not task:
            tasks.append(task := Task(number, f"{binding} {style}", id_, time.monotonic()))
        note(state)
        if style == "abandoned":
            return caller.http.close()
    for _ in range(3 if task and style == "polled" else 0):
        if not task.final:
            time.sleep(0.02)
            note(caller.get(task.id_))


def keep_calling(the_set, numbers, chance, tasks, is_over):
    callers = [TaskCaller(broker["listen"]) for broker in the_set.brokers.values()]
    while not is_over():
        caller = chance.choice(callers)
        try:
            run_task(caller, str(next(numbers)), chance, tasks)
        except VisibleFailure:
            caller.http.close()
            time.sleep(0.02)
    for caller in callers:
        caller.close()


def until_caught_up(the_set):
    """Waits until the journal has all that the brokers have for it now."""
    began = time.monotonic()

    def has_it():
        waited = time.monotonic() - began
        lags = (the_set.metric(it, "broker_journal_lag_seconds") for it in the_set.brokers)
        return max(lags) <= waited and the_set.overview()["journal"]["state"] == "Healthy"

    until("the journal to catch up", has_it)


def strike(the_set, database, chance):
    """Kills a process of one kind, or of two kinds at nearly the same time."""
    replica = chance.choice(list(the_set.brokers))
    processes = [replica, f"{replica} broker", "daemon", "journal", *["postgres"] * bool(database)]
    faults, restarts = [], []
    the_set.read_log()
    for process in chance.sample(processes, chance.choice([1, 1, 2])):
        time.sleep(chance.uniform(0, 0.2))
        faults.append(Fault(process, True, time.monotonic()))
        if process == "postgres":
            database.kill()
        restarts.append(database.start if process == "postgres" else the_set.kill(process))
    for restart in restarts:
        restart()
    until(f"a recovery from {faults}", the_set.is_whole)
    until_caught_up(the_set)
    return [dataclasses.replace(fault, ended=time.monotonic()) for fault in faults]


def read_from_the_journal(the_set, tasks):
    """Each task's state, once every agent has lost its memory."""
    for restart in [the_set.kill(replica) for replica in the_set.brokers]:
        restart()
    until("new agents", the_set.is_whole)

    def read(broker, part):
        with contextlib.closing(TaskCaller(broker["listen"])) as caller:
            return {task.id_: caller.get(task.id_) for task in part}

    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(read, the_set.brokers.values(), [tasks[at::4] for at in range(4)])
        return dict(itertools.chain.from_iterable(part.items() for part in parts))


def judge(task, state, replica, faults):
    """What has become of a task. A verdict in capitals is against the journal's promise."""
    outages = [it for it in faults if it.process in STORE]
    deaths = [it for it in faults if it.process == f"{replica} broker" and it.ended > task.known_at]
    if state is None:
        if deaths and deaths[0].began < task.known_at + WRITE_SECONDS:
            return "not found: its broker died within 100 ms"
        since = task.known_at + WRITE_SECONDS
        if deaths and any(it.began < since and deaths[0].began < it.ended for it in outages):
            return "not found: its broker died while the journal was down"
        if deaths and (gap := deaths[0].began - task.known_at) < 1:
            return f"NOT FOUND, THOUGH ITS BROKER LIVED {gap:.1f} S MORE"
        return "NOT FOUND"
    if state not in (*FINAL, "REPLICA_LOST"):
        return "UNFINISHED"
    if task.final in (state, None):
        return "ended by a loss" if state == "REPLICA_LOST" else "kept"
    if any(it.overlaps(task.final_at, task.final_at) for it in outages):
        return "changed: its caller saw the end while the journal was down"
    return "CHANGED"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    with Postgres() if request.param == "postgres" else contextlib.nullcontext() as database:
        yield database


def start_set(start, directory, database):
    if not database:
        return Set(start, directory, AGENT_FLAGS)
    (directory / "env").write_text(f"url=postgresql://{database.database}?sslmode=disable")
    flags = [f"--env-file={directory}/env", f"--state-dir={directory}/state"]
    return Set(start, directory, AGENT_FLAGS, flags, journal={"postgres": {"secretName": "db"}})


def test_no_task_is_lost_changed_or_run_twice(database, start, tmp_path):
    the_set, numbers = start_set(start, tmp_path, database), itertools.count()
    chance, tasks, faults, over = random.Random(SEED), [], [], threading.Event()
    until_caught_up(the_set)
    began = time.monotonic()
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [
            pool.submit(keep_calling, the_set, numbers, random.Random(seed), tasks, over.is_set)
            for seed in [chance.random() for _ in range(CALLERS)]
        ]
        try:
            while len(tasks) < TASKS and not any(it.done() for it in callers):
                before = len(tasks)
                time.sleep(2)
                faults += strike(the_set, database, chance)
                assert len(tasks) > before, "no task starts"
        finally:
            over.set()
    for caller in callers:
        caller.result()
    struck = collections.Counter(
        "agent" if it.process in the_set.brokers else it.process.split()[-1] for it in faults
    )
    print(f"\nseed {SEED}: {len(tasks)} tasks in {time.monotonic() - began:.0f} s; {dict(struck)}")

    def has_none_unfinished():
        # The daemon's figures may be two seconds old.
        time.sleep(3)
        return the_set.overview()["journal"]["agents"][0]["unfinished"] == 0

    until("every task to end", has_none_unfinished)
    states, verdicts = read_from_the_journal(the_set, tasks), collections.defaultdict(list)
    assert not {number: runs for number, runs in the_set.runs.items() if len(runs) > 1}
    for task in tasks:
        [replica] = the_set.runs[task.message] or [None]
        state = states[task.id_]
        verdicts[judge(task, state, replica, faults)].append((task, state, replica))
    for verdict, found in sorted(verdicts.items()):
        print(f"{len(found):7} {verdict}")
    print(f"the daemon's counts: {the_set.overview()['journal']['agents']}")
    broken = [f"{key}: {it}" for key in verdicts if key.isupper() for it in verdicts[key][:20]]
    assert not broken, "\n".join(map(str, broken + faults))
