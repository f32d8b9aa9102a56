"""A real PostgreSQL on a free port, with its files in a temporary directory."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import free_port, until

# PostgreSQL refuses to run as root.
USER = {"user": "nobody"} if os.geteuid() == 0 else {}


class Postgres:
    def __init__(self):
        self.programs, self.port = Path(os.environ["POSTGRES"]).parent, str(free_port())
        self.directory, self.server = tempfile.TemporaryDirectory(), None
        self.options = {"cwd": self.directory.name, "stdout": subprocess.DEVNULL} | USER
        self.database = f"test@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        os.chmod(self.directory.name, 0o777)
        subprocess.run([self.programs / "initdb", "-NUtest", "data"], check=True, **self.options)
        self.start()
        return self

    def __exit__(self, *_):
        self.server.send_signal(signal.SIGINT)
        self.server.wait()
        self.directory.cleanup()

    def start(self):
        """After a kill it refuses to start until the old server's children have gone."""
        address = ["-h", "127.0.0.1", "-p", self.port]

        def is_ready():
            if not self.server or self.server.poll() is not None:
                flags = ["-D", "data", "-k", self.directory.name, *address]
                self.server = subprocess.Popen([self.programs / "postgres", *flags], **self.options)
            return subprocess.call([self.programs / "pg_isready", "-q", *address]) == 0

        until("PostgreSQL", is_ready)

    def kill(self):
        self.server.kill()
        self.server.wait()
