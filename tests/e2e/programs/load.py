"""load.py HOST CALLERS KIND...: keeps that many calls going until its input ends, and prints a tally.

The callers take the kinds in turn, and no call is tried again.
"""

import collections
import json
import ssl
import sys
import threading
import time

import grpc
import httpx
from a2a.types import SendMessageRequest
from a2a.types.a2a_pb2_grpc import A2AServiceStub
from google.protobuf.json_format import ParseDict

host, callers = f"{sys.argv[1]}:8490", int(sys.argv[2])
send = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
request, version = ParseDict(send, SendMessageRequest()), [("a2a-version", "1.0")]
unverified = ssl._create_unverified_context()
http = httpx.Client(headers=version, timeout=90, verify=unverified)
stub = A2AServiceStub(grpc.insecure_channel(host, [("grpc.enable_retries", 0)]))


def jsonrpc():
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": send}
    return http.post(f"https://{host}/a2a/jsonrpc", json=call).raise_for_status().text


def rest_stream():
    return http.post(f"http://{host}/a2a/rest/message:stream", json=send).raise_for_status().text


def rest_on_a_new_connection(prefix="/a2a/rest"):
    url = f"http://{host}{prefix}/message:send"
    with httpx.Client(headers=version, timeout=90, verify=unverified) as once:
        return once.post(url, json=send).raise_for_status().text


def stock_on_a_new_connection():
    """The same, at the path where `a2a_1.py` serves REST."""
    return rest_on_a_new_connection("/rest")


def grpc_unary():
    return str(stub.SendMessage(request, metadata=version))


def grpc_stream():
    return str(list(stub.SendStreamingMessage(request, metadata=version)))


def polled():
    """A non-blocking send, and then a look each second, each on a new connection."""
    url = f"http://{host}/a2a/rest"
    with httpx.Client(headers=[*version, ("connection", "close")], verify=unverified) as once:
        body = send | {"configuration": {"returnImmediately": True}}
        task = once.post(f"{url}/message:send", json=body).raise_for_status().json()["task"]
        while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
            time.sleep(1)
            task = once.get(f"{url}/tasks/{task['id']}").raise_for_status().json()
    return str(task)


def keep_calling(kind):
    while not over.is_set():
        try:
            answer = kind()
            outcome = "ok" if "TASK_STATE_COMPLETED" in answer else answer
        except grpc.RpcError as error:
            outcome = error.code().name
        except httpx.HTTPStatusError as error:
            outcome = str(error.response.status_code)
        except Exception as error:  # noqa: BLE001 - every failure has to reach the tally
            outcome = repr(error)
        outcomes.append(f"{kind.__name__}: {outcome}")
        over.wait(0 if outcome == "ok" else 0.1)


over, outcomes = threading.Event(), []
kinds = [globals()[name] for name in sys.argv[3:]]
threads = [
    threading.Thread(target=keep_calling, args=[kinds[n % len(kinds)]]) for n in range(callers)
]
for thread in threads:
    thread.start()
print("started")
sys.stdin.read()
over.set()
for thread in threads:
    thread.join()
print(json.dumps(collections.Counter(outcomes)))
