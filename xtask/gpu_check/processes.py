"""Child processes with time limits and logs."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent


class PartFailed(Exception):
    """One part of the check failed. The others carry on."""


class Process:
    """A child in its own process group, with its standard error in a log."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str]) -> None:
        self.log = log
        with log.open("a") as errors:
            print("$", *command, file=errors, flush=True)
            self.child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=env,
                text=True,
                errors="replace",
                start_new_session=True,
            )

    def stop(self) -> None:
        if self.child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def failure(self, what: str) -> PartFailed:
        self.stop()
        last_line = self.log.read_text(errors="replace").strip().splitlines()[-1]
        return PartFailed(f"{what}; {self.log.name} ends: {last_line[:200]}")

    def output(self, deadline: float) -> str:
        """Wait for the child to succeed, and give its standard output."""
        try:
            text, _ = self.child.communicate(timeout=max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise self.failure("out of time") from None
        with self.log.open("a") as log:
            log.write(text)
        if self.child.returncode:
            raise self.failure(f"exit status {self.child.returncode}")
        return str(text)


class Peer(Process):
    """A torch_worker.py. It starts to compile at once."""

    def __init__(
        self, contenders: Mapping[str, Mapping[str, Sequence[str]]], log: Path, env: Mapping[str, str]
    ) -> None:
        worker = BUNDLE / "peers" / "torch_worker.py"
        super().__init__([sys.executable, worker, json.dumps(contenders)], log, env)
        self.version = ""
        self.problem: PartFailed | None = None

    def reply(self, deadline: float) -> str:
        assert self.child.stdout
        if not select.select([self.child.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            raise self.failure("PyTorch ran out of time")
        if not (line := self.child.stdout.readline()):
            raise self.failure("PyTorch stopped")
        return str(line).strip()

    def wait_until_ready(self, deadline: float) -> None:
        try:
            self.version = self.reply(deadline)
        except PartFailed as problem:
            self.problem = problem

    def measure(self, deadline: float) -> dict[str, float | str]:
        """Each contender's seconds, or why it has none."""
        if self.problem:
            raise self.problem
        assert self.child.stdin
        print(file=self.child.stdin, flush=True)
        reply = self.reply(deadline)
        self.stop()
        with self.log.open("a") as log:
            print(reply, file=log)
        return dict(json.loads(reply))
