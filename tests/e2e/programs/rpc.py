"""rpc.py URL VERSION: makes the JSON-RPC calls that its input lists, and prints their replies.

Each call is a method with its parameters, and has a new connection. None is tried again. A stream
is read to its end, and its first event stands for it.
"""

import json
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

url, version = sys.argv[1:]


def call(method, params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    headers = {"Content-Type": "application/json", "A2A-Version": version}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=90) as it:
            lines = it.read().decode().splitlines()
    except urllib.error.HTTPError as error:
        return {"error": {"message": f"{error}: {error.read()}"}}
    events = [line.removeprefix("data:") for line in lines if line.startswith("data:")]
    return json.loads(events[0] if events else "".join(lines))


with ThreadPoolExecutor(4) as pool:
    print(json.dumps(list(pool.map(lambda it: call(*it), json.load(sys.stdin)))))
