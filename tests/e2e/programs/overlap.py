"""overlap.py HOST CALLERS SECONDS: overloads an agent whose tasks take that long, until its input ends.

It prints a tally of the statuses, and the most tasks that were certainly at work at one time.
"""

import collections
import itertools
import json
import sys
import threading
import time

import httpx

url = f"http://{sys.argv[1]}:8490/a2a/rest/message:send"
callers, seconds = int(sys.argv[2]), float(sys.argv[3])
send = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}
over, outcomes, changes = threading.Event(), [], []


def keep_calling():
    http = httpx.Client(headers={"A2A-Version": "1.0"}, timeout=90)
    while not over.wait(0.1):
        began = time.monotonic()
        try:
            outcome = str(http.post(url, json=send).status_code)
        except httpx.HTTPError as error:
            outcome = repr(error)
        outcomes.append(outcome)
        # Wherever in the call the work lay, it covered the time between these two.
        first, last = time.monotonic() - seconds, began + seconds
        if outcome == "200" and first < last:
            changes.extend([(first, 1), (last, -1)])


threads = [threading.Thread(target=keep_calling) for _ in range(callers)]
for thread in threads:
    thread.start()
print("started")
sys.stdin.read()
over.set()
for thread in threads:
    thread.join()
peak = max(itertools.accumulate(change for _, change in sorted(changes)))
print(json.dumps({"statuses": collections.Counter(outcomes), "peak": peak}))
