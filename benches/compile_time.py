#!/usr/bin/env python3
"""Print the plugin's own compile time, from bytecode to plan, without the driver's.

The times come from the plugin's log: a load, less the building of its pipelines. Each is the least of three.
"""

import os
import re
import subprocess
import sys
from typing import Any

import numpy as np

UNITS = {"ns": 1e-6, "µs": 1e-3, "ms": 1.0, "s": 1e3}
NAMES = ["tiny_add", "matmul", "gpt_decode", "resnet18", "chain_1000", "chain_10000", "chain_100000"]


def chain(operations: int) -> Any:
    """Elementwise operations with a reduction after every seven, and no two rounds alike."""
    from jax import lax

    def run(x: Any) -> Any:
        for number in range(operations // 10):
            y = lax.tanh(lax.mul(lax.add(x, np.float32(number)), x))
            x = lax.sub(lax.max(y, x), lax.broadcast_in_dim(lax.reduce_sum(y, (0,)), x.shape, (1,)))
        return x

    return run, (np.ones((8, 8), np.float32),)


def compile_once(name: str) -> None:
    import jax

    from workloads import WORKLOADS

    rng = np.random.default_rng(0)
    function, arguments = WORKLOADS[name](rng) if name in WORKLOADS else chain(int(name.split("_")[1]))
    jax.jit(function).lower(*arguments).compile()


def milliseconds(name: str) -> float:
    settings = {"JAX_PLATFORMS": "vulkan", "VKPJRT_LOG": "debug", "VKPJRT_CACHE": "false"}
    command = [sys.executable, __file__, name]
    log = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=True
    ).stderr
    load, driver = (re.findall(rf"{what} in ([\d.]+)(\w+)", log)[-1] for what in (r"loaded \S+", "pipelines"))
    return float(load[0]) * UNITS[load[1]] - float(driver[0]) * UNITS[driver[1]]


if __name__ == "__main__":
    if sys.argv[1:]:
        compile_once(sys.argv[1])
    else:
        for name in NAMES:
            print(f"{name:14} {min(milliseconds(name) for _ in range(3)):10.2f} ms", flush=True)
