"""`kynomesh call`, straight to an agent of whichever a2a-sdk runs the test."""

import json
import re
import subprocess
from importlib.metadata import version

import pytest
from harness import BINDINGS, KYNOMESH


@pytest.mark.parametrize("binding", BINDINGS.values())
def test_a_conversation_of_several_turns(start_agent, binding):
    script = "a2a_0_3.py" if version("a2a-sdk").startswith("0.") else "a2a_1.py"
    url = f"http://{start_agent(script).listening()['http']}"

    def call(*args, lines="", code=0):
        command = [KYNOMESH, "call", url, f"--binding={binding}", *args]
        done = subprocess.run(
            command, input=lines, capture_output=True, text=True, timeout=60, check=False
        )
        assert done.returncode == code, done.stderr
        return done

    turns = "one\nask\nask\ntwo é\nthree\n"
    assert call(lines=turns).stdout == "one\ntwo é\nthree\n"
    events = call("--json", lines=turns).stdout
    assert all(json.loads(line) for line in events.splitlines())
    ids = [set(re.findall(f'"{field}":"(.*?)"', events)) for field in ["contextId", "taskId"]]
    assert [len(it) for it in ids] == [1, 3]

    task, context = re.findall('"(.*?)"', call("ask", code=4).stderr)
    assert call("later", f"--task={task}", f"--context={context}").stdout == "later\n"
    assert call("with a file", f"--file={__file__}").stdout == "with a file\n"
    # On REST, the SDK of 0.3 has no way to put an error in a stream.
    said = "broken off" if (script, binding) == ("a2a_0_3.py", "rest") else "answered"
    assert said in call("hello", "--task=absent", code=1).stderr
