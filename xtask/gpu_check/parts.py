"""The parts of the check. Each adds rows to the table as it goes."""

import csv
import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from processes import BUNDLE, PartFailed, Peer, Process
from table import Row, fastest

SCALELAB, BENCHMARKS = str(BUNDLE / "xtask"), str(BUNDLE / "cuda-benchmarks")

# A shape is a value for each of these flags.
FLAGS = ("--d-model", "--d-mlp", "--layers", "--heads", "--vocab", "--seq", "--batch")
Shape = tuple[int, ...]
GPT2_SMALL = (768, 3072, 12, 12, 50257, 1024, 16)
STEP_SHAPES = (
    (16, 64, 1, 1, 2048, 64, 16),
    (64, 256, 3, 4, 2048, 64, 16),
    (128, 512, 4, 4, 2048, 64, 16),
    (16, 64, 1, 1, 50257, 64, 16),
    (128, 512, 4, 4, 50257, 64, 16),
    (256, 1024, 4, 4, 8192, 256, 8),
    (256, 1024, 4, 4, 50257, 1024, 8),
    GPT2_SMALL,
)
# Eight shapes with four seeds each make the 32 models.
LADDER = tuple(
    (width, 4 * width, layers, width // 16, 2048, 64, 16)
    for width, layers in ((16, 1), (24, 1), (32, 2), (48, 2), (64, 3), (80, 3), (96, 4), (128, 4))
)
SEEDS = 4
REHEARSAL_SHAPES = ((16, 32, 1, 1, 64, 16, 2),)
REHEARSAL_STUDY = """
tokenizer = "bytes"
widths = [8, 16, 24]
recipe = { layers = 1, context = 32, batch = 4, tokens = [1024, 2048], validation_windows = 16 }
"""


@dataclass
class Check:
    out: Path
    rehearsal: bool
    with_peers: bool
    peers: dict[str, Peer] = field(default_factory=dict)
    started: list[Process] = field(default_factory=list)

    def run(self, log: str, deadline: float, *command: str | Path) -> str:
        env = os.environ | {"CRITERION_HOME": str(self.out / "criterion")}
        self.started.append(process := Process(command, self.out / f"{log}.log", env))
        return process.output(deadline)

    def start_peer(self, name: str, contenders: Mapping[str, Mapping[str, Sequence[str]]]) -> None:
        # There are about as many peers as cores, so each compiles in one thread.
        env = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
        if self.rehearsal:
            env.pop("LD_LIBRARY_PATH", None)  # PyTorch must not meet the emulated driver
        self.peers[name] = Peer(contenders, self.out / f"pytorch-{name}.log", env)
        self.started.append(self.peers[name])

    def peer_times(self, name: str, deadline: float) -> dict[str, float | str]:
        return self.peers[name].measure(deadline) if self.with_peers else {}

    def race_row(self, work: str, ours: float, times: Mapping[str, float | str], target: float | None) -> Row:
        peer, note = fastest(times)
        return Row(work, ours, peer, target, failed=bool(times) and peer is None, note=note)

    def shapes(self, real: Sequence[Shape]) -> Sequence[Shape]:
        return REHEARSAL_SHAPES if self.rehearsal else real

    def trainers(self, shape: Shape, label: str, *flags: str) -> dict[str, dict[str, list[str]]]:
        """PyTorch's step with each kind of attention that can be the faster."""
        mode = ["--mode", "eager-bf16"] if self.rehearsal else ["--mode", "graphs-bf16"]
        device = ["--device", "cpu" if self.rehearsal else "cuda", "--threads", "1"]
        samples = ["--steps", "5", "--warmup", "1"] if shape == GPT2_SMALL else []
        words = [*shape_flags(shape), *mode, *device, *samples, *flags]
        contenders = {f"{label}fused attention": {"train": words}}
        if shape[FLAGS.index("--seq")] <= 256:
            contenders[f"{label}unfused attention"] = {"train": [*words, "--math-attention"]}
        return contenders


def shape_flags(shape: Shape) -> list[str]:
    return [word for flag, size in zip(FLAGS, shape, strict=True) for word in (flag, str(size))]


def joined(shape: Shape, separator: str = "-") -> str:
    return separator.join(map(str, shape))


def guarded(work: str, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    """The rows that `rows` gives, ending in a failed one if it fails."""
    try:
        yield from rows()
    except PartFailed as problem:
        yield Row(work, failed=True, note=str(problem))
    except (OSError, ValueError, LookupError) as error:
        yield Row(work, failed=True, note=repr(error))


def conformance(check: Check, deadline: float) -> Iterator[Row]:
    random = "2" if check.rehearsal else "100"
    summary = check.run("conformance", deadline, SCALELAB, "conformance", "--random", random)
    yield Row("Conformance", note=summary.strip().splitlines()[-1])


def large(check: Check, deadline: float) -> Iterator[Row]:
    only = ["--only", "head_size: 50"] if check.rehearsal else []
    summary = check.run("large", deadline, SCALELAB, "conformance", "--large", *only)
    yield Row("Conformance at large sizes", note=summary.strip().splitlines()[-1])


def sanitizer(tool: str, check: Check, deadline: float) -> Iterator[Row]:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if check.rehearsal:
        yield Row(f"Conformance under {tool}", note="skipped: it needs a real GPU")
        return
    if not program:
        raise PartFailed("compute-sanitizer, a part of the CUDA toolkit, is not on the PATH")
    options = ("--tool", tool, "--error-exitcode", "3", "--print-limit", "10")
    summary = check.run(tool, deadline, program, *options, SCALELAB, "conformance")
    yield Row(f"Conformance under {tool}", note=summary.strip().splitlines()[-1].strip("= "))


def benchmark_filter(check: Check) -> list[str]:
    return ["/(1024x16x64|16x1x64x16)$"] if check.rehearsal else []


def benchmark_names(check: Check) -> list[str]:
    command = (BENCHMARKS, "--bench", "--list", *benchmark_filter(check))
    listed = check.run("kernels", time.monotonic() + 30, *command).splitlines()
    return [line.removesuffix(": benchmark") for line in listed if line.endswith(": benchmark")]


def start_kernel_peers(check: Check) -> None:
    device = "cpu" if check.rehearsal else "cuda"
    libraries = {"linear": ["cuBLAS"], "attention": ["flash"] if check.rehearsal else ["flash", "cuDNN"]}
    contenders = {
        f"{name} {library}": {"kernel": [name, library, device]}
        for name in benchmark_names(check)
        for operation in libraries
        if name.startswith(operation)
        for library in libraries[operation]
    }
    check.start_peer("kernels", contenders)


def kernels(check: Check, deadline: float) -> Iterator[Row]:
    shutil.rmtree(check.out / "criterion", ignore_errors=True)
    times: dict[str, float | str] = {}

    def run_ours() -> Iterator[Row]:
        check.run("kernels", deadline, BENCHMARKS, "--bench", "--noplot", *benchmark_filter(check))
        yield from ()

    def run_peers() -> Iterator[Row]:
        times.update(check.peer_times("kernels", deadline))
        yield from ()

    yield from guarded("Kernels", run_ours)
    yield from guarded("PyTorch's kernels", run_peers)
    for name in benchmark_names(check):
        estimates = check.out / "criterion" / name / "new" / "estimates.json"
        if not estimates.exists():
            yield Row(name, failed=True, note="not measured")
            continue
        # A benchmark's iteration is a graph of ten calls, and criterion counts nanoseconds.
        ours = json.loads(estimates.read_text())["median"]["point_estimate"] / 1e10
        theirs = {key.split()[1]: time for key, time in times.items() if key.split()[0] == name}
        target = 0.9 if name.startswith("linear") and "x768" in name else None
        yield check.race_row(name, ours, theirs, target)


def start_step_peers(check: Check) -> None:
    for shape in reversed(check.shapes(STEP_SHAPES)):
        check.start_peer(f"step-{joined(shape)}", check.trainers(shape, ""))


def steps(check: Check, deadline: float) -> Iterator[Row]:
    for shape in check.shapes(STEP_SHAPES):
        width, _, layers, _, vocab, seq, batch = shape
        model = "GPT-2 small" if shape == GPT2_SMALL else f"width {width} x {layers}, {vocab} ids"
        work = f"Step: {model}, {batch} x {seq}"

        def race(shape: Shape = shape, work: str = work, tokens: int = batch * seq) -> Iterator[Row]:
            command = (SCALELAB, "bench", "--json", "--device", "cuda", *shape_flags(shape))
            command += ("--seconds", "1")
            ours = tokens / json.loads(check.run("steps", deadline, *command))["tokens_per_s"]
            times = check.peer_times(f"step-{joined(shape)}", deadline)
            yield check.race_row(work, ours, times, 1 if shape == GPT2_SMALL else 2)

        yield from guarded(work, race)


def start_ladder_peers(check: Check) -> None:
    for shape in check.shapes(LADDER):
        contenders = check.trainers(shape, "alone, ")
        contenders |= check.trainers(shape, "vmap, ", "--models", str(SEEDS))
        check.start_peer(f"ladder-{joined(shape)}", contenders)


def ladder(check: Check, deadline: float) -> Iterator[Row]:
    """Our wall-clock time, set-up included, against PyTorch's steady steps alone."""
    shapes, step_count = check.shapes(LADDER), 64 if check.rehearsal else 2000
    command = [SCALELAB, "train-ladder", "--steps", str(step_count), "--seeds", str(SEEDS)]
    command += [joined(shape, ",") for shape in shapes]
    ours = json.loads(check.run("ladder", deadline, *command))["seconds"]
    work = f"{len(shapes) * SEEDS} models, {step_count} steps each"
    if not check.with_peers:
        yield Row(work, ours)
        return
    measured = [check.peer_times(f"ladder-{joined(shape)}", deadline) for shape in shapes]
    for way, label, runs, target in (("alone", "one at a time", SEEDS, 5), ("vmap", "with vmap", 1, 2)):
        times = [{name: time for name, time in of.items() if name.startswith(way)} for of in measured]
        total = runs * step_count * sum(fastest(of)[0] or math.nan for of in times)
        notes = {fastest(of)[1] for of in times if any(isinstance(time, str) for time in of.values())}
        peer = None if math.isnan(total) else total
        yield Row(f"{work}; PyTorch {label}", ours, peer, target, peer is None, "; ".join(notes))


def sweep(options: str, check: Check, deadline: float) -> Iterator[Row]:
    command = [SCALELAB, "sweep", "--device", "cuda", "--corpus", str(BUNDLE / "corpus.txt")]
    if check.rehearsal:
        (check.out / "tiny.toml").write_text(REHEARSAL_STUDY)
    command += [str(check.out / "tiny.toml")] if check.rehearsal else options.split()
    kept = check.out / f"sweep-{options.split()[1]}"
    # The weights are large, so only the table and the report are kept.
    with tempfile.TemporaryDirectory() as folder:
        study, before = Path(folder) / "study", time.monotonic()
        check.run("sweep", deadline, *command, "--out", study)
        seconds = time.monotonic() - before
        shutil.copy(study / "report.html", kept.with_suffix(".html"))
        shutil.copy(study / "runs.csv", kept.with_suffix(".csv"))
    with kept.with_suffix(".csv").open(newline="") as table:
        runs = list(csv.DictReader(table))
    losses = [float(run["loss"]) for run in runs if run["status"] == "ok"]
    note = f"{len(losses)} of {len(runs)} models trained, to losses of {min(losses):.3f} to {max(losses):.3f}"
    yield Row(f"sweep {options}", seconds, failed=len(losses) < len(runs), note=note)


def sweeps(check: Check, deadline: float) -> Iterator[Row]:
    # GPT-2's tokenizer, the preset's own, would need the network.
    for options in ("--preset cpu", "--preset gpu --tokenizer bpe:4096 --time 15s"):
        yield from guarded(f"sweep {options}", partial(sweep, options, check, deadline))
