"""Time scalelab's CPU training beside tuned PyTorch, in turns, and print Markdown tables.

Run it on a quiet machine. It exits 1 if a target is missed.
"""

import argparse
import csv
import math
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from contenders import AVX2_ONLY, Peer, Scalelab, Shape, Speed, Team, fastest

STANDARD = [
    *(Shape(d, 4 * d, layers, heads, vocab, 64, 16)
      for vocab in (2048, 50257)
      for d, layers, heads in ((16, 1, 1), (64, 3, 4), (128, 4, 4))),
    Shape(256, 1024, 4, 4, 8192, 256, 8),
]  # fmt: skip
OTHERS = [
    Shape(24, 96, 2, 1, 1001, 32, 64, rotary=True),
    Shape(48, 192, 2, 3, 4099, 128, 1),
    Shape(48, 192, 2, 2, 257, 1024, 2, rotary=True),
    Shape(96, 384, 2, 3, 10007, 100, 7, rotary=True),
    Shape(200, 800, 2, 5, 5003, 512, 3, rotary=True),
    Shape(200, 800, 2, 4, 32003, 32, 32),
    Shape(384, 1536, 2, 6, 8191, 256, 4, rotary=True),
    Shape(384, 1536, 2, 6, 1023, 1024, 1),
]
BF16_MODE, F32_MODE = "compile-bf16 --math-attention", "compile --onednn"
# The share of a run that the default ladder spends cooling down.
COOLDOWN = 0.2


class Race:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.ours = Scalelab(args.scalelab, args.seconds)
        self.missed = False

    def verdict(self, what: str, figure: float, target: float) -> None:
        self.missed |= figure < target
        print(
            f"{what}: {figure:.2f} (target {target:g}: {'missed' if figure < target else 'met'})", flush=True
        )

    def in_turns(self, *contenders: Callable[[], Speed]) -> tuple[float, list[Speed]]:
        """The median ratio of the first's speed to the second's, and the round that gave it."""
        rounds = [[measure() for measure in contenders] for _ in range(self.args.rounds)]
        rounds.sort(key=lambda pair: pair[0].tokens_per_s / pair[1].tokens_per_s)
        median = rounds[len(rounds) // 2]
        return median[0].tokens_per_s / median[1].tokens_per_s, median

    def step(self, shape: Shape, flags: Sequence[str], limits: Mapping[str, str]) -> tuple[float, float]:
        """Print one shape's row. Gives the ratio of speeds, and PyTorch's memory over ours."""
        threads, seconds = self.args.threads, self.args.seconds
        if flags:
            modes = [F32_MODE, f"{F32_MODE} --math-attention"]
        else:
            modes = [BF16_MODE, "compile-bf16" if shape.seq > 256 else F32_MODE]
        peer = fastest([Team([Peer(shape, mode, threads, limits)]) for mode in modes], seconds)
        ratio, (ours, theirs) = self.in_turns(
            lambda: self.ours.measure(shape, threads, flags), lambda: peer.measure(seconds)
        )
        peer.stop()
        speeds = f"{ours.tokens_per_s:,.0f} | {theirs.tokens_per_s:,.0f} | {ratio:.2f}x"
        memory = f"{ours.peak_mb:.0f} / {theirs.peak_mb:.0f}"
        print(f"| {shape} | {speeds} | {ours.flops_per_s / 1e9:.0f} | {memory} | {peer.name} |", flush=True)
        return ratio, theirs.peak_mb / ours.peak_mb

    def steps(
        self, shapes: Sequence[Shape], flags: Sequence[str] = (), limits: Mapping[str, str] | None = None
    ) -> tuple[list[float], list[float]]:
        print("| Shape | scalelab, tokens/s | PyTorch | Ratio | GFLOP/s | Peak MB | PyTorch's best mode |")
        print("|---" * 7 + "|")
        rows = [self.step(shape, flags, limits or {}) for shape in shapes]
        return [row[0] for row in rows], [row[1] for row in rows]

    def standard(self) -> None:
        ratios, memory = self.steps(STANDARD)
        self.verdict("Worst ratio", min(ratios), 2)
        self.verdict("Geometric mean", statistics.geometric_mean(ratios), 3)
        self.verdict("PyTorch's peak memory over ours, at worst", min(memory), 4)

    def others(self) -> None:
        ratios = dict(zip(OTHERS, self.steps(OTHERS)[0], strict=True))
        narrow = [ratio for shape, ratio in ratios.items() if shape.d_model <= 256]
        self.verdict("Worst ratio up to width 256", min(narrow), 2)
        self.verdict("Their geometric mean", statistics.geometric_mean(narrow), 2.5)
        self.verdict("Worst ratio above", min(ratios[shape] for shape in OTHERS if shape.d_model > 256), 1.5)

    def f32(self) -> None:
        self.verdict("Worst ratio", min(self.steps(STANDARD, ["--precision", "f32"])[0]), 1.5)

    def avx2(self) -> None:
        self.verdict("Worst ratio", min(self.steps(STANDARD, ["--simd", "avx2"], AVX2_ONLY)[0]), 1.5)

    def scaling(self, shape: Shape) -> float:
        threads = self.args.threads
        ratio, _ = self.in_turns(
            lambda: self.ours.measure(shape, threads), lambda: self.ours.measure(shape, 1)
        )
        print(f"| {shape} | {ratio:.2f}x |", flush=True)
        return ratio

    def threads(self) -> None:
        print(f"| Shape | {self.args.threads} threads against 1 |\n|---|---|")
        self.verdict("Worst ratio", min(map(self.scaling, STANDARD)), 0.9 * self.args.threads)

    def timed_sweep(self, *flags: str) -> tuple[float, dict[Shape, float]]:
        """The seconds of a whole `sweep` command, and the tokens that it trained each shape on."""
        corpus = ["--corpus", self.args.corpus] if self.args.corpus else []
        settings = [*corpus, *flags, "--device", "cpu", "--threads", str(self.args.threads)]
        with tempfile.TemporaryDirectory() as study:
            started = time.perf_counter()
            self.ours.run("sweep", *settings, "--out", study)
            return time.perf_counter() - started, trained_tokens(Path(study))

    def ladder(self) -> None:
        """The default ladder's whole command, against its training steps alone in PyTorch."""
        threads, seconds = self.args.threads, self.args.seconds
        whole, work = self.timed_sweep("--no-tune", "--no-verify")
        print("| Shape | Tokens | PyTorch, s | PyTorch's best mode |\n|---|---|---|---|")
        theirs = 0.0
        for shape, tokens in work.items():
            teams = [Team([Peer(shape, mode, 1) for _ in range(threads)]) for mode in (BF16_MODE, F32_MODE)]
            peer = fastest([*teams, Team([Peer(shape, BF16_MODE, threads)])], seconds)
            taken = tokens / peer.measure(seconds).tokens_per_s
            peer.stop()
            theirs += taken
            print(f"| {shape} | {tokens:,.0f} | {taken:.1f} | {peer.name} |", flush=True)
        print(f"The command took {whole:.1f} s, and its steps take {theirs:.1f} s in PyTorch")
        self.verdict("Ratio", theirs / whole, 3)

    def sweep(self) -> None:
        """The whole default sweep, against its training steps alone at the speed of `bench`."""
        whole, work = self.timed_sweep()
        speeds = {shape: self.ours.measure(shape, self.args.threads) for shape in work}
        bench = sum(tokens / speeds[shape].tokens_per_s for shape, tokens in work.items())
        print(f"The command took {whole:.1f} s, and its steps take {bench:.1f} s in bench")
        self.verdict("Throughput over bench's", bench / whole, 0.85)


def trained_tokens(study: Path) -> dict[Shape, float]:
    """The tokens that a study trained on, by shape: each job's trunk once, and each branch's cooldown."""
    jobs: dict[tuple[str, Shape], list[float]] = defaultdict(list)
    for table in study.glob("*.csv"):
        for row in csv.DictReader(table.read_text().splitlines()):
            d_model, d_mlp, layers, heads, vocab, seq = (
                int(row[name]) for name in ("d_model", "d_mlp", "layers", "heads", "vocab", "context")
            )
            batch, rotary = int(row["batch_tokens"]) // seq, row["positions"] == "rotary"
            jobs[row["run"], Shape(d_model, d_mlp, layers, heads, vocab, seq, batch, rotary)].append(
                float(row["tokens"])
            )
    work: dict[Shape, float] = defaultdict(float)
    for (_, shape), budgets in jobs.items():
        work[shape] += (1 - COOLDOWN) * max(budgets) + COOLDOWN * math.fsum(budgets)
    return dict(sorted(work.items()))


def main() -> int:
    parts = ("standard", "others", "f32", "avx2", "threads", "ladder", "sweep")
    parser = argparse.ArgumentParser(prog="cargo xtask race", description=__doc__)
    parser.add_argument("--scalelab", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the tables to make")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns each; the median ratio counts")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a turn")
    parser.add_argument("--corpus", help="the ladder's corpus, if not the default")
    race = Race(parser.parse_args())
    for part in race.args.only:
        print(f"\n## {part}\n", flush=True)
        getattr(race, part)()
    return int(race.missed)


if __name__ == "__main__":
    sys.exit(main())
