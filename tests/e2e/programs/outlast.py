"""outlast.py SECONDS DAEMON BROKER METRICS BROKER METRICS: long tasks through a scale-down.

It starts a task of so many seconds at each of two brokers of the agent in `echo.py`, whose URLs
are given in the order of their names. Once a replica is cordoned it sends a surge, and then lets
the load fall to nothing again. It prints how the tasks have ended, and how soon the cordoned
replica took work.
"""

import json
import sys
import time
import uuid

import httpx

SURGE = 12
seconds, daemon, brokers, metrics = sys.argv[1], sys.argv[2], sys.argv[3::2], sys.argv[4::2]
http = httpx.Client(headers={"A2A-Version": "1.0"}, timeout=60, verify=False)


def call(broker, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http.post(f"{broker}/rpc", json=body).json()["result"]


def start(broker, text):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    sent = call(broker, "SendMessage", message=message, configuration={"returnImmediately": True})
    return sent["task"]["id"]


def running(at):
    lines = http.get(metrics[at]).text.splitlines()
    return sum(float(it.split()[-1]) for it in lines if it.startswith("broker_background_tasks"))


def cordoned():
    for _ in range(120):
        replicas = http.get(f"{daemon}/api/v1/agentdeploys").json()["agentdeploys"][0]["replicas"]
        if "cordoned" in (states := [it["state"] for it in replicas]):
            return states.index("cordoned")
        time.sleep(1)
    sys.exit("no replica was cordoned")


tasks = [start(broker, f"sleep {seconds}") for broker in brokers]
assert [running(0), running(1)] == [1, 1]
print("started", flush=True)

at, began = cordoned(), time.monotonic()
surge = [start(brokers[1 - at], "wait") for _ in range(SURGE)]
while running(at) == 1 and time.monotonic() < began + 30:
    surge.append(start(brokers[1 - at], "wait"))
    time.sleep(0.1)
took_work_after = time.monotonic() - began
for task in surge:
    call(brokers[0], "CancelTask", id=task)

stays = brokers[1 - cordoned()]
sys.stdin.read()
states = [call(stays, "GetTask", id=task)["status"]["state"] for task in tasks]
print(json.dumps({"states": states, "took_work_after": took_work_after}))
