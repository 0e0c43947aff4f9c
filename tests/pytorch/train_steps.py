"""Train in PyTorch from scalelab's weights, for tests/cli/pytorch.rs to compare with.

Usage: train_steps.py FOLDER...

Each folder holds weights.safetensors and job.json (batch, windows, rates and optimizer).
Prints a JSON list: for each folder, the first gradient, each step's loss and gradient norm,
and the last weights.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from model import Model


def train(folder: Path) -> dict[str, Any]:
    model = Model.load(folder / "weights.safetensors")
    job = json.loads((folder / "job.json").read_text())
    adam, params = job["optimizer"], list(model.weights.values())
    optimizer = torch.optim.AdamW(
        [
            {"params": [p for p in params if p.ndim == 2], "weight_decay": adam["weight_decay"]},
            {"params": [p for p in params if p.ndim == 1], "weight_decay": 0.0},
        ],
        betas=(adam["beta1"], adam["beta2"]),
        eps=adam["epsilon"],
    )
    batches = torch.tensor(job["windows"]).view(len(job["rates"]), job["batch"], -1)
    gradient = torch.autograd.grad(model.loss(batches[0]), params)

    losses, norms = [], []
    for batch, rate in zip(batches, job["rates"], strict=True):
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        loss = model.loss(batch)
        torch.autograd.backward(loss)
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(params, adam["clip"]).item())
        optimizer.step()

    def by_name(tensors: list[torch.Tensor]) -> dict[str, list[float]]:
        return {name: t.flatten().tolist() for name, t in zip(model.weights, tensors, strict=True)}

    return {
        "gradient": by_name(list(gradient)),
        "losses": losses,
        "norms": norms,
        "weights": by_name(params),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps([train(Path(folder)) for folder in sys.argv[1:]]))
