#!/usr/bin/env python3
"""Print how much longer each workload takes with kernels whose sizes vary than with fixed ones.

Two clients take turns in one process, and the figure is the median of the ratios. On a CPU driver the time is
the process's CPU time, which other programs hardly disturb.
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxlib import xla_client

from workloads import WORKLOADS

NAMES = ["matmul", "conv3x3", "softmax", "norm_gelu", "attention", "resnet18"]
ROUNDS = 11


def ratio(devices: list[Any], function: Any, arguments: Any) -> float:
    clock = time.process_time if "llvmpipe" in devices[0].device_kind else time.perf_counter
    compiled, copies = jax.jit(function), [jax.device_put(arguments, device) for device in devices]

    def seconds(copy: Any) -> float:
        start = clock()
        jax.block_until_ready(compiled(*copy))
        return clock() - start

    times = [[seconds(copy) for copy in copies] for _ in range(1 + ROUNDS)]
    return statistics.median(varying / fixed for fixed, varying in times[1:])


def minilm(folder: Path, length: int) -> tuple[Any, Any]:
    from safetensors.numpy import load_file

    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/embeddings/export.py"))
    tokens = np.ones((1, length), np.int32)
    return example["Encoder"](6, 12, 1e-12).embed, (load_file(folder / "model.safetensors"), tokens, tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="workloads, or with --minilm its lengths")
    parser.add_argument("--minilm", type=Path, help="a folder that examples/embeddings/export.py wrote")
    options = parser.parse_args()
    jax.devices("vulkan")  # Loads the plugin.
    clients = [xla_client.make_c_api_client("vulkan", {"sizes": sizes}) for sizes in ("fixed", "varying")]
    for name in options.names:
        rng = np.random.default_rng(0)
        workload = minilm(options.minilm, int(name)) if options.minilm else WORKLOADS[name](rng)
        print(f"{name:16} {ratio([client.devices()[0] for client in clients], *workload):.2f}", flush=True)


if __name__ == "__main__":
    main()
