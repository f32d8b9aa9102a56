"""order_functions.py BINARY: prints a linker script that puts a broker's functions side by side.

A broker runs an eighth of the binary's code, but Linux maps code in blocks of 64 KiB. While those
functions are scattered, half of the code is resident. This runs a broker of a set under valgrind,
to see which they are.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

SET = Path(__file__).parents[1] / "examples" / "supervisor.yaml"
# Longer names add little but lines, and change with every edit.
NAME_LENGTH = 60
# With a profile, the compiler marks the functions that run most as hot. They come first.
HEAD = """/* Made by `make function-order`. A line that no longer matches does no harm. */
SECTIONS { .text.broker : {
*(.text.hot.*)
*(.text*._R*)"""
TAIL = "} } INSERT BEFORE .text;"


def start(*command: str, variables: dict[str, str] | None = None) -> subprocess.Popen[str]:
    flags = ["--log-format=json", "--log-level=debug"]
    return subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True, env=variables)


def logged(process: subprocess.Popen[str], text: str) -> dict[str, Any]:
    return json.loads(next(line for line in process.stderr or [] if text in line))


def stop(process: subprocess.Popen[str]) -> None:
    process.send_signal(signal.SIGINT)
    process.communicate()


def trace_broker(binary: str, trace: str) -> None:
    """Starts one more broker like the set's first, and calls it in each way."""
    runner = start(binary, "up", str(SET), "--port=0", "--daemon-port=0")
    try:
        first = logged(runner, ' broker","pid"')["pid"]
        logged(runner, "every agent is ready")
        own = re.compile("--(.*listen|replica-name|control-socket)=")
        flags = Path(f"/proc/{first}/cmdline").read_text().split("\0")[:-1]
        flags = [it for it in flags if not own.match(it)] + ["--replica-name=traced"]
        flags += [f"--{port}listen=127.0.0.1:0" for port in ("", "admin-", "sibling-")]
        valgrind = ["-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={trace}"]
        # Some settings, such as its journal's address, come in variables.
        pairs = Path(f"/proc/{first}/environ").read_text().split("\0")[:-1]
        variables = dict(pair.split("=", 1) for pair in pairs)
        broker = start("valgrind", *valgrind, *flags, variables=variables)
        try:
            call_in_each_way(binary, logged(broker, '"listening"'))
        finally:
            stop(broker)
    finally:
        stop(runner)


def call_in_each_way(binary: str, addresses: dict[str, Any]) -> None:
    time.sleep(5)
    for scheme in ("http", "https"):
        for binding in ("jsonrpc", "rest", "grpc"):
            call = [binary, "call", "--insecure", f"{scheme}://{addresses['listen']}"]
            subprocess.run([*call, f"--binding={binding}", "hi"], check=True, capture_output=True)
    for page in ("metrics", "readyz", "livez"):
        urllib.request.urlopen(f"http://{addresses['admin']}/{page}").read()


def main() -> None:
    with tempfile.NamedTemporaryFile("r") as trace:
        trace_broker(sys.argv[1], trace.name)
        names = re.findall(r"(_ZN\S+?)17h[0-9a-f]{16}E", Path(trace.name).read_text())
    lines = [f"*(.text*.{name}*)" for name in sorted({it[:NAME_LENGTH] for it in names})]
    print(HEAD, *lines, TAIL, sep="\n")


if __name__ == "__main__":
    main()
