#!/usr/bin/env python3
"""Check scalelab on an NVIDIA GPU, race it against PyTorch, and print one table.

It needs Linux, CUDA 13 and this Python's PyTorch, and stops within 8 minutes. A failed part does
not stop the others. The exit status is 1 if a part failed; a missed speed target is not a failure.

Example: python3 run.py --only conformance steps --out results
"""

import argparse
import dataclasses
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import parts
from parts import Check, guarded
from processes import PartFailed
from table import Row, render

TOTAL_SECONDS = 470
# While PyTorch compiles, the checks that are not timed run beside it.
PREPARATION_SECONDS = 270


@dataclasses.dataclass
class Part:
    run: Callable[[Check, float], Iterator[Row]]
    seconds: float
    timed: bool = True
    start_peers: Callable[[Check], None] | None = None


PARTS = {
    "conformance": Part(parts.conformance, 120, timed=False),
    "large": Part(parts.large, 150, timed=False),
    "memcheck": Part(partial(parts.sanitizer, "memcheck"), 150, timed=False),
    "racecheck": Part(partial(parts.sanitizer, "racecheck"), 150, timed=False),
    "steps": Part(parts.steps, 90, start_peers=parts.start_step_peers),
    "ladder": Part(parts.ladder, 60, start_peers=parts.start_ladder_peers),
    "kernels": Part(parts.kernels, 100, start_peers=parts.start_kernel_peers),
    "sweep": Part(parts.sweeps, 90),
}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run these parts")
    parser.add_argument("--no-peers", action="store_true", help="time scalelab alone, without PyTorch")
    parser.add_argument(
        "--out", type=Path, default=Path("gpu-check-results"), help="for the table and logs.zip"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="tiny sizes, PyTorch on the CPU: for the emulator"
    )
    return parser.parse_args()


def run_parts(check: Check, names: list[str]) -> Iterator[Row]:
    began = time.monotonic()

    def say(text: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {text}", file=sys.stderr, flush=True)

    def run(name: str) -> list[Row]:
        deadline = min(time.monotonic() + PARTS[name].seconds, began + TOTAL_SECONDS)
        rows = list(guarded(name, partial(PARTS[name].run, check, deadline)))
        say(f"{name}: {'FAILED' if any(row.failed for row in rows) else 'done'}")
        return rows

    for name in names:
        if check.with_peers and (start_peers := PARTS[name].start_peers):
            try:
                start_peers(check)
            except (PartFailed, OSError) as problem:
                yield Row(f"Starting PyTorch for {name}", failed=True, note=str(problem))
    with ThreadPoolExecutor() as pool:
        for rows in pool.map(run, [name for name in names if not PARTS[name].timed]):
            yield from rows
    for peer in check.peers.values():
        peer.wait_until_ready(began + PREPARATION_SECONDS)
    if check.peers:
        say(f"{max(peer.version for peer in check.peers.values()) or 'PyTorch'} has finished compiling")
    for name in names:
        if PARTS[name].timed:
            yield from run(name)


def machine(check: Check) -> str:
    if check.rehearsal:
        return "A rehearsal on the emulator: these times say nothing about any GPU."
    query = ("--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0")
    try:
        gpu = check.run("machine", time.monotonic() + 10, "nvidia-smi", *query).strip()
    except (PartFailed, OSError):
        gpu = "nvidia-smi found no GPU"
    return ", ".join([gpu, *{peer.version for peer in check.peers.values() if peer.version}])


def main() -> int:
    args = parse_args()
    check = Check(args.out.resolve() / "logs", args.rehearse, with_peers=not args.no_peers)
    shutil.rmtree(check.out, ignore_errors=True)
    check.out.mkdir(parents=True)
    rows: list[Row] = []
    try:
        for row in run_parts(check, [name for name in PARTS if name in args.only]):
            rows.append(row)
            # Written as it grows, so that a run that is killed leaves its results.
            (args.out / "table.json").write_text(json.dumps([vars(row) for row in rows], indent=1))
    finally:
        for process in check.started:
            process.stop()
    table = f"{machine(check)}\n\n{render(rows)}\n"
    (args.out / "table.md").write_text(table)
    shutil.make_archive(str(check.out), "zip", check.out)
    shutil.rmtree(check.out)
    print(table, end="")
    return int(any(row.failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
