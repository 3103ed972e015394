import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import ROOT, environment, wait_until

# TensorFlow's servers listen on every interface, so they get a network that has only loopback.
SERVER = """
import contextlib, runpy
from estimator.cli.launch import _isolate
with contextlib.suppress(AttributeError, OSError):
    _isolate()
runpy.run_module("tests.estimator.distributed.programs", run_name="__main__")
"""


@pytest.fixture(scope="session")
def fork_server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = environment(no_grpc_proxy="127.0.0.1")
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], cwd=ROOT, env=variables, **pipes
    ) as server:
        yield server


class Task:
    def __init__(self, pid, log):
        self.pid, self._log, self._status = pid, log, Path(f"{log}.status")

    def ended(self):
        return self._status.exists() and self._status.read_text().endswith("\n")

    def wait(self, seconds=90):
        wait_until(self.ended, seconds, lambda: self.log[-3000:])
        return int(self._status.read_text())

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""


class Cluster:
    def __init__(self, server, folder, program, counts, options):
        self.directory = folder / "run"
        self._server, self._folder, self._program, self._options = server, folder, program, options
        with contextlib.ExitStack() as stack:

            def address():
                held = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                return f"127.0.0.1:{held.getsockname()[1]}"

            self.jobs = {job: [address() for _ in range(n)] for job, n in counts.items()}
        self.names = [f"{job}{index}" for job, n in counts.items() for index in range(n)]
        self.started, self.tasks = [], {}

    def start(self, name, **options):
        """Starts a task such as "worker0"."""
        log = self._folder / f"{name}-{time.monotonic_ns()}.log"
        job = {
            "program": self._program,
            "options": {"directory": str(self.directory), **self._options, **options},
            "tf_config": {
                "cluster": self.jobs,
                "task": {"type": name[:-1], "index": int(name[-1])},
            },
            "log": str(log),
        }
        print(json.dumps(job), file=self._server.stdin, flush=True)
        self.tasks[name] = Task(int(self._server.stdout.readline()), log)
        self.started.append(self.tasks[name])
        return self.tasks[name]

    def start_all(self, **options_by_name):
        for name in self.names:
            self.start(name, **options_by_name.get(name, {}))
        return self

    def statuses(self):
        return [self.tasks[name].wait() for name in self.names]

    def succeeds(self):
        statuses = self.statuses()
        assert not any(statuses), "\n".join(task.log[-2500:] for task in self.tasks.values())
        return self


@pytest.fixture
def cluster(fork_server, tmp_path):
    made = []

    def make(counts, program="train", **options):
        folder = tmp_path / f"cluster{len(made)}"
        folder.mkdir()
        made.append(Cluster(fork_server, folder, program, counts, options))
        return made[-1]

    yield make
    for task in (task for each in made for task in each.started if not task.ended()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(task.pid, signal.SIGKILL)
