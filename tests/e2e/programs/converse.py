"""converse.py URL COUNT: begins so many conversations, and continues them when its input ends.

URL is an agent's JSON-RPC endpoint. Each call has a new connection, and none is tried again.
It prints a tally of how the conversations have ended.
"""

import collections
import json
import sys
import uuid

import httpx

url, count = sys.argv[1], int(sys.argv[2])
http = httpx.Client(headers={"A2A-Version": "1.0", "Connection": "close"}, timeout=90)


def send(text, **ids):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    params = {"message": message | ids}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    return http.post(url, json=call).json()


def answer(asked):
    try:
        reply = send("answer", taskId=asked["id"], contextId=asked["contextId"])
    except httpx.HTTPError as error:
        return repr(error)
    if "error" in reply:
        return reply["error"]["message"]
    task = reply["result"]["task"]
    said = [it["parts"][0]["text"] for it in task["history"] if it["role"] == "ROLE_USER"]
    return f"{task['status']['state']} after {' and '.join(said)}"


waiting = [send("ask")["result"]["task"] for _ in range(count)]
print("started")
sys.stdin.read()
print(json.dumps(collections.Counter(map(answer, waiting))))
