"""`init`, `up` and `call` in an empty folder, by the commands that `init` prints. `make first-run` runs this."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

TARGET = Path(__file__).parents[2] / "target"


@pytest.mark.parametrize("language", ["python", "javascript"])
@pytest.mark.parametrize("source", ["git", "archive"])
def test_a_new_set_answers_with_no_edit(source, language, start, tmp_path, monkeypatch):
    programs = TARGET / "installed/bin"
    if source == "archive":
        [archive] = TARGET.glob("dist/*.tar.gz")
        with tarfile.open(archive) as packed:
            packed.extractall(tmp_path, filter="data")
        programs = tmp_path / "kynomesh"
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")

    printed = subprocess.check_output(["kynomesh", "init", f"--language={language}"], text=True)
    install, up, call = re.findall(r"(?m)^  (.*)", printed)
    runner = start("bash", "-c", f"{install} && exec {up}")
    runner.line_with("every agent is ready")
    assert subprocess.check_output(call, shell=True, text=True) == "HELLO\n"
    runner.terminate()
    assert runner.wait() == 0
