#!/usr/bin/env python3
"""Measure what a collective costs, and what share of a training step each device gets.

Run it with several devices, such as VKPJRT_DEVICES=0,0,0,0. For processes, start it once for each.
"""

import argparse
import functools
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

sys.path.append(str(Path(__file__).parent.parent / "examples/sharded_training"))

import train
import transformer

SIZES = transformer.Sizes(vocabulary=2048, width=256, heads=8, layers=2, length=128)
ROWS = 32


@dataclass
class Share:
    """One device's, over that of a device that does it all. The bytes are over those of a ring."""

    operations: float
    temporaries: float
    bytes_received: float


def compiled_step(devices: list[Any], model: int) -> Any:
    mesh = Mesh(np.reshape(devices, (-1, model)), ("data", "model"))
    weights = jax.eval_shape(functools.partial(transformer.initial_weights, SIZES))
    return train.sharded_step(mesh, SIZES).lower(weights, train.batch(SIZES, ROWS, 0)).compile()


def ring_bytes(devices: int, is_data_parallel: bool) -> float:
    """Data parallelism sums gradients. Megatron sums activations twice a layer and once more, each way."""
    weights = sum(weight.size for weight in jax.tree.leaves(transformer.initial_weights(SIZES)))
    activations = (4 * SIZES.layers + 2) * ROWS * SIZES.length * SIZES.width
    return 2 * (devices - 1) / devices * 4 * (weights if is_data_parallel else activations)


def shares(devices: list[Any]) -> dict[str, Share]:
    alone = compiled_step(devices[:1], 1)

    def share(model: int) -> Share:
        step = compiled_step(devices, model)
        return Share(
            step.cost_analysis()["flops"] / alone.cost_analysis()["flops"],
            step.memory_analysis().temp_size_in_bytes / alone.memory_analysis().temp_size_in_bytes,
            step.cost_analysis()["bytes_received"] / ring_bytes(len(devices), model == 1),
        )

    return {"data": share(1), "tensor": share(len(devices))}


def all_reduce_seconds(devices: list[Any], size: int) -> float:
    """The best of five runs, each of which does several in a loop."""
    mesh, spec, trips = Mesh(np.array(devices), "all"), PartitionSpec("all"), 100 if size < 1 << 20 else 4

    def repeated(x: jax.Array) -> Any:
        return jax.lax.fori_loop(0, trips, lambda _, x: jax.lax.psum(x, "all"), x)

    run = jax.jit(jax.shard_map(repeated, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))
    x, times = train.place(np.zeros(len(devices) * size // 4, np.float32), mesh, spec), []
    for _ in range(5):
        start = time.perf_counter()
        run(x).block_until_ready()
        times.append((time.perf_counter() - start) / trips)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--process", type=int, nargs=2, metavar=("NUMBER", "COUNT"), help="on 127.0.0.1:9876")
    given = parser.parse_args()
    if given.process:
        jax.distributed.initialize("127.0.0.1:9876", given.process[1], given.process[0])
    devices = jax.devices("vulkan")
    for size in (1 << 8, 1 << 20, 32 << 20):
        milliseconds = all_reduce_seconds(devices, size) * 1e3
        print(f"all-reduce of {size} bytes on {len(devices)} devices: {milliseconds:.2f} ms")
    if not given.process:
        for name, share in shares(devices).items():
            print(f"{name} parallelism: {share}")


if __name__ == "__main__":
    main()
