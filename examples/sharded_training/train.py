"""Trains a small transformer to count, with data and model parallelism.

In one process, on four devices made of one:

    VKPJRT_DEVICES=0,0,0,0 python train.py

In two processes, with two devices each:

    VKPJRT_DEVICES=0,0 python train.py --coordinator 127.0.0.1:9876 --processes 2 --process 0 &
    VKPJRT_DEVICES=0,0 python train.py --coordinator 127.0.0.1:9876 --processes 2 --process 1
"""

import argparse
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import transformer


def place(array: np.ndarray, mesh: Mesh, spec: PartitionSpec) -> jax.Array:
    """Every process has the whole array, and uploads the shards of its own devices."""
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), lambda index: array[index])


def batch(sizes: transformer.Sizes, rows: int, seed: int) -> np.ndarray:
    starts = np.random.default_rng(seed).integers(sizes.vocabulary, size=(rows, 1))
    return ((starts + np.arange(sizes.length + 1)) % sizes.vocabulary).astype(np.int32)


def sharded_step(mesh: Mesh, sizes: transformer.Sizes) -> Any:
    weights = jax.tree.map(lambda spec: NamedSharding(mesh, spec), transformer.weight_specs(sizes))
    tokens, loss = NamedSharding(mesh, PartitionSpec("data")), NamedSharding(mesh, PartitionSpec())
    return jax.jit(
        transformer.step, in_shardings=(weights, tokens), out_shardings=(weights, loss), donate_argnums=0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=int, default=2, help="how many devices share one copy of the weights")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--platform", default="vulkan")
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="of process 0")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--process", type=int)
    given = parser.parse_args()
    if given.coordinator:
        jax.distributed.initialize(given.coordinator, given.processes, given.process)

    devices, sizes = jax.devices(given.platform), transformer.Sizes()
    if len(devices) % given.model:
        parser.error(f"--model must divide the number of devices, which is {len(devices)}")
    mesh = Mesh(np.reshape(devices, (-1, given.model)), ("data", "model"))
    weights = transformer.initial_weights(sizes)
    weights = jax.tree.map(
        lambda array, spec: place(array, mesh, spec), weights, transformer.weight_specs(sizes)
    )
    step = sharded_step(mesh, sizes)
    for number in range(given.steps):
        weights, loss = step(
            weights, place(batch(sizes, 8 * mesh.shape["data"], number), mesh, PartitionSpec("data"))
        )
        print(f"step {number}: loss {float(loss):.6f}", flush=True)


if __name__ == "__main__":
    main()
