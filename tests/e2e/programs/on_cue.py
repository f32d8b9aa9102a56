"""on_cue.py HOST: calls in several ways from a line "go" on its input until a line "rest".

It answers each "rest" with a line, once all calls have ended. No call is tried again, and kept
connections stay open through each rest. At the end of its input it prints a tally, in which the
agent is the witness to how often each call has run.
"""

import collections
import json
import socket
import ssl
import sys
import threading
import uuid

import grpc
import httpx
from a2a.types import SendMessageRequest
from a2a.types.a2a_pb2_grpc import A2AServiceStub
from google.protobuf.json_format import ParseDict

host, version = f"{sys.argv[1]}:8490", [("a2a-version", "1.0")]
witness = socket.socket(type=socket.SOCK_DGRAM)
witness.bind((socket.gethostbyname(socket.gethostname()), 0))
text = "tell {} {}".format(*witness.getsockname())
options = {"headers": version, "timeout": 150, "verify": ssl._create_unverified_context()}
kept = httpx.Client(limits=httpx.Limits(keepalive_expiry=None), **options)
stub = A2AServiceStub(grpc.insecure_channel(host, [("grpc.enable_retries", 0)]))


def kept_jsonrpc_over_tls(send):
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": send}
    return kept.post(f"https://{host}/rpc", json=call).text


def kept_rest_stream(send):
    return kept.post(f"http://{host}/rest/message:stream", json=send).text


def kept_grpc(send):
    return str(stub.SendMessage(ParseDict(send, SendMessageRequest()), metadata=version))


def new_rest(send):
    with httpx.Client(**options) as once:
        return once.post(f"http://{host}/rest/message:send", json=send).text


def keep_calling(kind, resting):
    while not resting.is_set():
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
        try:
            answer = kind({"message": message})
        except Exception as error:  # noqa: BLE001 - every failure has to reach the tally
            answer = repr(error)
        outcome = "ok" if "TASK_STATE_COMPLETED" in answer else answer
        outcomes[message["messageId"]] = f"{kind.__name__}: {outcome}"
        resting.wait(0.05)


def listen():
    while True:
        message_id, *age = witness.recv(100).decode().split()
        runs[message_id] += 1
        first_calls.extend(map(float, age))


outcomes, runs, first_calls = {}, collections.Counter(), []
threading.Thread(target=listen, daemon=True).start()
print("started")
while sys.stdin.readline():
    resting, kinds = (
        threading.Event(),
        [kept_jsonrpc_over_tls, kept_rest_stream, kept_grpc, new_rest],
    )
    threads = [threading.Thread(target=keep_calling, args=[kind, resting]) for kind in kinds]
    for thread in threads:
        thread.start()
    sys.stdin.readline()
    resting.set()
    for thread in threads:
        thread.join()
    print("resting")
calls = collections.Counter(f"{it}, runs: {runs[key]}" for key, it in outcomes.items())
print(json.dumps({"calls": calls, "first_calls": first_calls}))
