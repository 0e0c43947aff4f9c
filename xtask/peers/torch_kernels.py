"""cuBLAS and PyTorch's attention on the shapes of the `cuda` criterion benchmarks.

A benchmark's name gives its sizes: `linear/TOKENSxINPUTSxOUTPUTS`, `linear_backward/...`,
`attention/SEQUENCESxHEADSxCONTEXTxHEAD_SIZE` and `attention_both_ways/...`.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_peer import as_cuda_graph

# As in benches/cuda.rs: calls in one graph, and the seconds of warming up and of measuring.
CALLS, WARM_UP_S, MEASURE_S = 10, 0.1, 0.4
ATTENTION = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}


def make_call(name: str, library: str, device: str) -> Callable[[], Tensor]:
    operation, sizes_text = name.split("/")
    sizes = [int(size) for size in sizes_text.split("x")]
    random = partial(torch.randn, device=device, dtype=torch.bfloat16)

    if operation.startswith("linear"):
        tokens, inputs, outputs = sizes
        x, weight, bias = random(tokens, inputs), random(outputs, inputs), random(outputs)
        d_out = random(tokens, outputs)

        # The two products alone: ours also sums the bias's gradient and adds to f32 gradients.
        def backward() -> Tensor:
            torch.mm(d_out.t(), x)
            return torch.mm(d_out, weight)

        return partial(F.linear, x, weight, bias) if operation == "linear" else backward

    both_ways = operation == "attention_both_ways"
    q, k, v = (random(sizes, requires_grad=both_ways) for _ in range(3))
    d_mixed = random(sizes)

    def attend() -> Tensor:
        with sdpa_kernel(ATTENTION[library]):
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return torch.autograd.grad(mixed, (q, k, v), d_mixed)[0] if both_ways else mixed

    return attend


def prepare(name: str, library: str, device: str) -> Callable[[], float]:
    """Give a function that measures the median seconds of one call."""
    call = make_call(name, library, device)

    def calls() -> Tensor:
        for _ in range(CALLS - 1):
            call()
        return call()

    run = as_cuda_graph(calls) if device == "cuda" else calls

    def seconds_a_call(duration: float) -> float:
        samples: list[float] = []
        # The host waits once in several replays, which keeps the wait's cost out of short kernels.
        replays = 8 if device == "cuda" else 1
        while sum(samples) < duration:
            before = time.perf_counter()
            for _ in range(replays):
                run()
            if device == "cuda":
                torch.cuda.synchronize()
            samples.append(time.perf_counter() - before)
        return statistics.median(samples) / (replays * CALLS)

    def measure() -> float:
        seconds_a_call(WARM_UP_S)
        return seconds_a_call(MEASURE_S)

    return measure
