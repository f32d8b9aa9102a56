"""callers.py HOST:PORT kept|new streams|both [KEY]: ten callers of the sample agent.

Each call begins a conversation, on JSON-RPC or REST, and is given up after five seconds. When its
input ends, it prints how many were made and how many failed. A dozen of it can run at once.
"""

import contextlib
import http.client
import json
import sys
import threading

CALLERS, TIMEOUT_SECONDS = 10, 5
SEND = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
HEADERS = {"A2A-Version": "1.0", "Content-Type": "application/json"}
address, connections, styles, *keys = sys.argv[1:]
headers = HEADERS | ({"X-API-Key": keys[0]} if keys else {})


def rpc(method):
    return "/a2a/jsonrpc", {"jsonrpc": "2.0", "id": 1, "method": method, "params": SEND}


STREAMS = [rpc("SendStreamingMessage"), ("/a2a/rest/message:stream", SEND)]
BLOCKING = [rpc("SendMessage"), ("/a2a/rest/message:send", SEND)]


def keep_calling(path, body):
    connection = http.client.HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    while not over.is_set():
        answer = None
        with contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("POST", path, json.dumps(body).encode(), headers)
            answer = connection.getresponse().read()
        served.append(answer is not None and b"TASK_STATE_COMPLETED" in answer)
        if answer is None or connections == "new":
            connection.close()
        if answer is None:
            over.wait(0.1)


over, served = threading.Event(), []
kinds = STREAMS if styles == "streams" else STREAMS + BLOCKING
threads = [
    threading.Thread(target=keep_calling, args=kinds[n % len(kinds)]) for n in range(CALLERS)
]
for thread in threads:
    thread.start()
print("started", flush=True)
sys.stdin.read()
over.set()
for thread in threads:
    thread.join()
print(json.dumps({"calls": len(served), "failed": served.count(False)}))
