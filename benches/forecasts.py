"""Measures how good the default sweep's forecasts and advice are. docs/tuning.md has the results.

Every study is kept under --out, so a second run trains only what is missing.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SEEDS = (0, 1, 2)
SLICE_WIDTHS = (0.75, 1.0, 1.35)
GRID = (0.5, 1.0, 2.0)


def scalelab(args: argparse.Namespace, *words: object) -> Json:
    command = [args.scalelab, *map(str, words), "--json"]
    answer: Json = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return answer


def rows(study: Path) -> list[dict[str, str]]:
    with (study / "runs.csv").open(newline="") as table:
        return list(csv.DictReader(table))


def forecasts(args: argparse.Namespace) -> None:
    """The default sweep on each corpus with each seed, and how its recorded forecast fared."""
    print("| Corpus | Seed | Parameters | Tokens | Forecast | Measured | Error | Interval | Outcome |")
    print("|---" * 9 + "|")
    errors, widths, hits = [], [], 0
    for corpus in args.inputs:
        name = Path(corpus).name.split(".")[0]
        for seed in SEEDS:
            out = args.out / f"{name}-{seed}"
            record = scalelab(args, "sweep", "--corpus", corpus, "--seed", seed, "--out", out)["verification"]
            forecast = record["forecast"]
            errors.append(abs(record["error"]))
            widths.append((forecast["high"] - forecast["low"]) / 2 / forecast["loss"])
            hits += record["hit"]
            print(
                f"| {name} | {seed} | {forecast['params'] / 1e3:.0f}k | {forecast['tokens'] / 1e6:.2f}M "
                f"| {forecast['loss']:.3f} | {record['measured']:.3f} | {record['error']:+.2%} "
                f"| ±{widths[-1]:.1%} | {'hit' if record['hit'] else 'miss'} |",
                flush=True,
            )
    print(f"Mean error {statistics.mean(errors):.2%}, worst {max(errors):.2%}")
    print(f"{hits} of {len(errors)} inside intervals that average ±{statistics.mean(widths):.2%}")


class Variations:
    """Runs that differ from a study's verification run, at the same compute."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.study = args, Path(args.inputs[0])
        self.plan = json.loads((self.study / "plan.json").read_text())
        self.spec = next(stage for stage in self.plan["stages"] if "forecast" in stage)["jobs"][0]["spec"]
        answer = scalelab(args, "run", self.study)
        self.trend, self.measured = answer["tuning"], answer["verification"]["measured"]
        self.width = self.spec["model"]["d_model"]

    def params(self, width: int) -> int:
        return int((12 * self.spec["model"]["layers"] * width + self.plan["data"]["vocab"]) * width)

    def loss(self, width: int, seed: int, more_rate: float = 1, more_batch: float = 1) -> float:
        """The rate and the batch follow the study's trend, and β₂ and the warm-up follow them."""
        spec, growth = self.spec, self.params(width) / self.params(self.width)
        if (growth, seed, more_rate, more_batch) == (1, spec["seed"], 1, 1):
            return float(self.measured)
        along = {
            name: growth ** (self.trend[name]["params_exponent"] - self.trend[name]["tokens_exponent"])
            for name in ("rate", "batch_tokens")
        }
        batch = max(1, round(spec["batch"] * along["batch_tokens"] * more_batch))
        file = self.args.out / f"{self.study.name}-w{width}-s{seed}-r{more_rate:g}-b{batch}.toml"
        file.write_text(
            f"corpus = {json.dumps(self.plan['settings']['corpus'])}\nmax_epochs = 10\nseeds = [{seed}]\n"
            f"[[model]]\nd_model = {width}\nlayers = {spec['model']['layers']}\nbatch = {batch}\n"
            f"tokens = [{spec['budgets'][0] / growth:.0f}]\n"
            f"rate = {spec['rate'] * along['rate'] * more_rate:.3g}\n"
            f"beta2 = {spec['optimizer']['beta2'] ** (batch / spec['batch']):.4f}\n"
            f"warmup_steps = {spec['warmup_steps'] * growth * spec['batch'] / batch:.0f}\n"
        )
        scalelab(self.args, "sweep", file, "--out", file.with_suffix(""))
        return float(rows(file.with_suffix(""))[0]["loss"] or math.inf)


def isoflop(args: argparse.Namespace) -> None:
    """An IsoFLOP slice through a study's verification run, and the compute that its size wastes."""
    runs = Variations(args)
    print("| Width | Parameters | " + " | ".join(f"Seed {seed}" for seed in SEEDS) + " | Mean |")
    print("|---" * (3 + len(SEEDS)) + "|")
    points = []
    for share in SLICE_WIDTHS:
        width = runs.width if share == 1 else 16 * round(share * runs.width / 16)
        losses = [runs.loss(width, seed) for seed in SEEDS]
        cells = " | ".join(f"{loss:.4f}" for loss in [*losses, statistics.mean(losses)])
        print(f"| {width} | {runs.params(width) / 1e3:.0f}k | {cells} |", flush=True)
        points.append((math.log(runs.params(width) / runs.params(runs.width)), statistics.mean(losses)))

    # The parabola through the three means, about the middle one.
    (left, at_left), (_, middle), (right, at_right) = points
    bend = ((at_right - middle) / right - (at_left - middle) / left) / (right - left)
    best = -((at_right - middle) / right - bend * right) / (2 * bend)
    if bend <= 0 or not left < best < right:
        raise SystemExit("The slice has no minimum between its ends.")
    flops = 6 * runs.params(runs.width) * runs.spec["budgets"][0]
    less, more = (scalelab(args, "recommend", runs.study, "--flops", flops * by)["loss"] for by in (0.5, 2))
    waste = 1 - math.exp(-bend * best**2 / ((less - more) / math.log(4)))
    print(
        f"The best size is {math.exp(best):.2f} times the recommended, which wastes {waste:.1%} of the compute"
    )


def grid(args: argparse.Namespace) -> None:
    """A grid of rates and batches around a study's verification run."""
    runs = Variations(args)
    print("| Rate | " + " | ".join(f"Batch {runs.spec['batch'] * by:g}" for by in GRID) + " |")
    print("|---" * (1 + len(GRID)) + "|")
    best = math.inf
    for more_rate in GRID:
        losses = [runs.loss(runs.width, runs.spec["seed"], more_rate, by) for by in GRID]
        cells = " | ".join(f"{loss:.4f}" for loss in losses)
        print(f"| {runs.spec['rate'] * more_rate:g} | {cells} |", flush=True)
        best = min(best, *losses)
    print(f"The predicted rate and batch are {runs.measured / best - 1:.2%} above the best")


def main() -> None:
    parts = {part.__name__: part for part in (forecasts, isoflop, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("inputs", nargs="+", help="corpora for forecasts; otherwise a verified study")
    parser.add_argument("--scalelab", default="target/release/scalelab")
    parser.add_argument("--out", type=Path, default=Path("studies/forecasts"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    parts[args.part](args)


if __name__ == "__main__":
    main()
