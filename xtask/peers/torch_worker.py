"""Prepares PyTorch contenders at once and times them later, so that compilation can run in
parallel processes while timings take turns.

The one argument is a JSON object from a contender's name to its description: {"train": [flags of
torch_peer.py]} or {"kernel": [arguments of torch_kernels.prepare]}. When all are prepared, it
prints a line. After a line on its input, it prints one JSON object from each name to the seconds
of one step or call, or to the text of an error.
"""

import json
import math
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
import torch_kernels
from torch_peer import Trainer, parse_args

T = TypeVar("T")


def step_seconds(trainer: Trainer) -> float:
    report = trainer.measure()
    if not math.isfinite(report["last_loss"]):
        raise ArithmeticError("the loss is not finite")
    return float(report["median_step_ms"]) / 1e3


def prepare(description: dict[str, list[str]]) -> Callable[[], float]:
    if "kernel" in description:
        return torch_kernels.prepare(*description["kernel"])
    return partial(step_seconds, Trainer(parse_args(description["train"])))


def attempt(action: Callable[[], T]) -> T | str:
    try:
        return action()
    except Exception as error:  # noqa: BLE001 - one contender's failure must not stop the others
        traceback.print_exc()
        return f"{type(error).__name__}: {error}".splitlines()[0]


def main() -> None:
    # Libraries print as they please, so replies get the real standard output to themselves.
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        contenders = json.loads(sys.argv[1])
        prepared = {name: attempt(partial(prepare, what)) for name, what in contenders.items()}
        print(f"PyTorch {torch.__version__}", file=replies)
        if sys.stdin.readline():
            times = {
                name: timer if isinstance(timer, str) else attempt(timer) for name, timer in prepared.items()
            }
            print(json.dumps(times), file=replies)


if __name__ == "__main__":
    main()
