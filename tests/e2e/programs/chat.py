"""chat.py URL COUNT: sends the first message of so many chats, and the second when its input ends.

URL is the JSON-RPC endpoint of the agent in `echo.py`. Each call has a new connection, and none is
tried again. It prints a tally of what the agent has recalled.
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


def recall(number, context):
    try:
        reply = send("recall", contextId=context)
    except httpx.HTTPError as error:
        return repr(error)
    if "error" in reply:
        return reply["error"]["message"]
    recalled = reply["result"]["task"]["artifacts"][0]["parts"][0]["text"]
    return "with history" if recalled == str(number) else "without history"


contexts = [send(f"remember {number}")["result"]["task"]["contextId"] for number in range(count)]
print("started", flush=True)
sys.stdin.read()
print(json.dumps(collections.Counter(map(recall, range(count), contexts))))
