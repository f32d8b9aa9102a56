"""Tasks of the stock agent `a`, and what that agent itself has said of them."""

import json
import uuid

from cluster import stock, until

KINDS = ("blocking", "streamed", "non-blocking")


class Tasks:
    """For the agent on a2a-sdk 1.x."""

    version, path = "1.0", "/rpc"
    send_method, stream_method, get_method = "SendMessage", "SendStreamingMessage", "GetTask"

    def __init__(self, ns):
        self.ns = ns
        # By id, each finished task as its agent gave it when asked past the broker.
        self.answered = {}

    def agent(self, version="1", **fields):
        return stock(version, **fields)

    def params(self, text, is_blocking):
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
        return {"message": message, "configuration": {"returnImmediately": not is_blocking}}

    def _call(self, calls, pod=None):
        """Through the Service, or else at the agent's own port in a pod."""
        url = f"http://{'127.0.0.1:8000' if pod else 's-a:8490'}{self.path}"
        command = ["python", "/programs/rpc.py", url, self.version]
        where = [pod, "-c", "agent"] if pod else [self.ns.caller()]
        return json.loads(
            self.ns.kubectl("exec", "-i", *where, "--", *command, stdin=json.dumps(calls))
        )

    def send(self, texts, kinds=KINDS):
        """Sends each text as the next of `kinds`, and returns the tasks' ids."""
        calls = []
        for at, text in enumerate(texts):
            kind = kinds[at % len(kinds)]
            method = self.stream_method if kind == "streamed" else self.send_method
            calls.append((method, self.params(text, kind != "non-blocking")))
        replies = self._call(calls)
        assert not [it for it in replies if "error" in it]
        return [it["result"].get("task", it["result"])["id"] for it in replies]

    def get(self, ids, pod=None):
        """By id, the task or else the error."""
        replies = self._call([(self.get_method, {"id": it}) for it in ids], pod)
        return {task: it.get("result", it) for task, it in zip(ids, replies, strict=True)}

    def finish(self, count, kinds=KINDS):
        """Runs more tasks. Returns how many each pod has had.

        Their ends are read past the brokers, which therefore have to find those out themselves.
        """
        ids, counts = self.send([f"task {at} \u00e9" for at in range(count)], kinds), {}

        def have_finished():
            for pod in self.ns.pods("s-a"):
                for task, it in self.get([*{*ids} - {*self.answered}], pod).items():
                    if it.get("status", {}).get("state", "").lower().endswith("completed"):
                        self.answered[task] = it
                        counts[pod] = counts.get(pod, 0) + 1
            return sum(counts.values()) == count

        until("the tasks to finish", have_finished)
        return counts

    def assert_all_read_as_answered(self):
        read = self.get([*self.answered])
        wrong = [(read[task], it) for task, it in self.answered.items() if read[task] != it]
        assert read and not wrong, f"{len(wrong)} of {len(read)} differ, such as {wrong[:1]}"


class Tasks03(Tasks):
    """For the agent on a2a-sdk 0.3, which only the image of `make scenarios` has."""

    version, path = "0.3", "/"
    send_method, stream_method, get_method = "message/send", "message/stream", "tasks/get"

    def agent(self, version="1", **fields):
        agent = stock(version, **fields)
        agent["container"]["command"] = ["python", "/programs/a2a_0_3.py"]
        agent["container"]["env"].append({"name": "PACKAGES", "value": "/packages-0.3"})
        return agent

    def params(self, text, is_blocking):
        parts = [{"kind": "text", "text": text}]
        message = {"messageId": str(uuid.uuid4()), "role": "user", "parts": parts}
        return {"message": message, "configuration": {"blocking": is_blocking}}
