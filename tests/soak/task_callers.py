"""Starts tasks in each way, and yields the id and the state of each reply and event as it comes."""

import http.client
import json

import grpc
from a2a.types import SendMessageRequest
from callers import HEADERS, PATIENCE_SECONDS, Caller, VisibleFailure, message
from google.protobuf.json_format import MessageToDict, ParseDict

BINDINGS = ("jsonrpc", "rest", "grpc")
FINAL = ("COMPLETED", "FAILED")
REASON = "kynomesh.kyno.sh/reason"


def state_of(task):
    """If the journal has ended the task, the reason stands for its state."""
    state = task["status"]["state"].removeprefix("TASK_STATE_")
    return task.get("metadata", {}).get(REASON, state)


class TaskCaller(Caller):
    def start(self, binding, id_, streams, blocks):
        params = message(id_) | {"configuration": {"returnImmediately": not blocks}}
        if binding == "grpc":
            replies = self.grpc_replies(params, streams)
        elif binding == "rest":
            replies = self.replies(f"/a2a/rest/message:{'stream' if streams else 'send'}", params)
        else:
            method = "SendStreamingMessage" if streams else "SendMessage"
            call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            replies = (it.get("result", it) for it in self.replies("/a2a/jsonrpc", call))
        for reply in replies:
            if "error" in reply:
                raise VisibleFailure(str(reply))
            if task := reply.get("task") or reply.get("statusUpdate"):
                yield task.get("id") or task["taskId"], state_of(task)

    def get(self, task):
        """Its state, or None if it is not found."""
        call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": task}}
        [reply] = self.replies("/a2a/jsonrpc", call)
        if "result" in reply:
            return state_of(reply["result"])
        if reply["error"]["code"] != -32001:
            raise VisibleFailure(str(reply))
        return None

    def replies(self, path, body):
        try:
            self.http.request("POST", path, json.dumps(body).encode(), HEADERS)
            reply = self.http.getresponse()
            if reply.status != 200:
                raise VisibleFailure(f"{reply.status}: {reply.read()[-200:]}")
            if "event-stream" in reply.getheader("content-type"):
                events = (line for line in reply if line.startswith(b"data:"))
                yield from (json.loads(line[5:]) for line in events if line.endswith(b"\n"))
            else:
                yield json.loads(reply.read())
        except (ConnectionError, http.client.HTTPException) as error:
            raise VisibleFailure(repr(error)) from None

    def grpc_replies(self, params, streams):
        method = self.stub.SendStreamingMessage if streams else self.stub.SendMessage
        options = {"metadata": [("a2a-version", "1.0")], "timeout": PATIENCE_SECONDS}
        try:
            answer = method(ParseDict(params, SendMessageRequest()), **options)
            yield from map(MessageToDict, answer if streams else [answer])
        except grpc.RpcError as error:
            assert error.code() != grpc.StatusCode.DEADLINE_EXCEEDED, "the call hung"
            raise VisibleFailure(f"{error.code().name}: {error.details()}") from None
