"""scalelab's transformer written again in PyTorch, from its description and with autograd."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor


@dataclass
class Model:
    config: dict[str, Any]
    weights: dict[str, Tensor]

    @staticmethod
    def load(path: Path) -> "Model":
        """Read one of scalelab's weights files, in f64."""
        with safe_open(path, framework="pt") as file:
            config = json.loads(file.metadata()["scalelab"])["content"]["model"]
            names = file.keys()
            weights = {name: file.get_tensor(name).double().requires_grad_() for name in names}
        return Model(config, weights)

    def loss(self, windows: Tensor) -> Tensor:
        """The mean loss of [sequences, context + 1] token ids."""
        inputs, targets = windows[:, :-1], windows[:, 1:]
        x = F.embedding(inputs, self.weights["wte.weight"])
        if self.config["positions"] == "learned":
            x = x + self.weights["wpe.weight"][: inputs.shape[1]]
        for block in (f"h.{layer}" for layer in range(self.config["layers"])):
            qkv = self.linear(f"{block}.attn.c_attn", self.norm(f"{block}.ln_1", x))
            x = x + self.linear(f"{block}.attn.c_proj", self.attend(qkv))
            hidden = self.linear(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x))
            x = x + self.linear(f"{block}.mlp.c_proj", F.gelu(hidden, approximate="tanh"))
        logits = F.linear(self.norm("ln_f", x), self.weights["wte.weight"])
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, gain.shape, gain, bias)

    def attend(self, qkv: Tensor) -> Tensor:
        by_head = qkv.reshape(*qkv.shape[:2], 3, self.config["heads"], -1)
        q, k, v = by_head.permute(2, 0, 3, 1, 4)
        if self.config["positions"] != "learned":
            base = self.config["positions"]["rotary"]["base"]
            q, k = rotate(q, base), rotate(k, base)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


def rotate(x: Tensor, base: float) -> Tensor:
    """Rotary positions as complex products. An odd head's last feature stays as it is."""
    context, half = x.shape[-2], x.shape[-1] // 2
    speeds = base ** -(torch.arange(half, dtype=x.dtype) / half)
    angles = torch.arange(context, dtype=x.dtype)[:, None] * speeds
    turned = torch.complex(x[..., :half], x[..., half : 2 * half]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag, x[..., 2 * half :]], dim=-1)
