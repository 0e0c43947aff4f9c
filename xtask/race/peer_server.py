"""Compiles one PyTorch trainer, with the flags of torch_peer.py, and times it whenever asked.

It prints a JSON line when it is ready, and another for each line of input, which gives the seconds
to time for.
"""

import json
import sys

from torch_peer import Trainer, parse_args


def main() -> None:
    args = parse_args([*sys.argv[1:], "--steps", "1", "--warmup", "1"])
    trainer = Trainer(args)
    report = trainer.measure()
    print(json.dumps(report), flush=True)
    for seconds in sys.stdin:
        args.steps = max(3, round(1e3 * float(seconds) / report["median_step_ms"]))
        report = trainer.measure()
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
