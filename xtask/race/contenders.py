"""scalelab and PyTorch, each ready to time the same training step."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
AVX2_ONLY = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


class Shape(NamedTuple):
    d_model: int
    d_mlp: int
    layers: int
    heads: int
    vocab: int
    seq: int
    batch: int
    rotary: bool = False

    def flags(self) -> list[str]:
        sizes = [(f"--{name.replace('_', '-')}", str(size)) for name, size in self._asdict().items()]
        return [word for pair in sizes[:-1] for word in pair] + ["--rotary"] * self.rotary

    def __str__(self) -> str:
        return ", ".join(map(str, self[:-1])) + ", rotary" * self.rotary


class Speed(NamedTuple):
    tokens_per_s: float
    peak_mb: float
    flops_per_s: float = 0.0


@dataclass
class Scalelab:
    program: str
    seconds: float

    def run(self, *words: str) -> tuple[dict[str, Any], float]:
        """A command's JSON result and its peak memory in MB."""
        with subprocess.Popen([self.program, *words, "--json"], stdout=subprocess.PIPE) as child:
            assert child.stdout
            text = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"scalelab {' '.join(words)} failed")
        return json.loads(text), usage.ru_maxrss / 1024

    def measure(self, shape: Shape, threads: int, flags: Sequence[str] = ()) -> Speed:
        settings = ["--device", "cpu", "--threads", str(threads), "--seconds", str(self.seconds), *flags]
        report, peak_mb = self.run("bench", *shape.flags(), *settings)
        return Speed(report["tokens_per_s"], peak_mb, report["flops_per_s"])


@dataclass
class Peer:
    """A PyTorch process that holds one compiled trainer."""

    shape: Shape
    mode: str
    threads: int
    limits: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        flags = [*self.shape.flags(), "--threads", str(self.threads), "--mode", *self.mode.split()]
        env = {
            **os.environ,
            **self.limits,
            "THP_MEM_ALLOC_ENABLE": "1",
            "PYTHONPATH": str(HERE.parent / "peers"),
        }
        command = [sys.executable, "-B", str(HERE / "peer_server.py"), *flags]
        self.child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True
        )

    def start(self, seconds: float) -> None:
        print(seconds, file=self.child.stdin, flush=True)

    def result(self) -> Speed:
        """The answer to `start`, or at first the sign that the trainer is compiled."""
        assert self.child.stdout
        if not (line := self.child.stdout.readline()):
            sys.exit(f"PyTorch failed in mode {self.mode} on {self.shape}")
        report = json.loads(line)
        return Speed(report["tokens_per_s"], report["peak_rss_mb"])

    def stop(self) -> None:
        self.child.communicate()


class Team:
    """Copies of one peer that train side by side."""

    def __init__(self, peers: Sequence[Peer]) -> None:
        self.peers = peers
        self.name = peers[0].mode + (f" ({len(peers)} processes)" if len(peers) > 1 else "")

    def measure(self, seconds: float) -> Speed:
        for peer in self.peers:
            peer.start(seconds)
        speeds = [peer.result() for peer in self.peers]
        return Speed(sum(speed.tokens_per_s for speed in speeds), sum(speed.peak_mb for speed in speeds))

    def stop(self) -> None:
        for peer in self.peers:
            peer.stop()


def fastest(teams: Sequence[Team], seconds: float) -> Team:
    """Wait until all are compiled, try each in turn, and keep the fastest."""
    for peer in (peer for team in teams for peer in team.peers):
        peer.result()
    best = max(teams, key=lambda team: team.measure(seconds / 2).tokens_per_s)
    for team in teams:
        if team is not best:
            team.stop()
    return best
