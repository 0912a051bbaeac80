"""Matrices as 8- or 4-bit integers, with one scale for each 32 neighbours in a row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

BLOCK = 32
INTEGERS = {8: jnp.int8, 4: jnp.int4}


class Quantised(NamedTuple):
    #: [rows, blocks, BLOCK]
    integers: Any
    #: [rows, blocks, 1], of the type that the model computes in.
    scales: Any

    def dequantise(self) -> jax.Array:
        blocks: jax.Array = self.integers.astype(self.scales.dtype) * self.scales
        return blocks.reshape(len(blocks), -1)


def store(tensor: np.ndarray, dtype: Any, bits: int | None) -> np.ndarray | Quantised:
    """A weight as the model takes it. Vectors are too small to be worth quantising."""
    if bits is None or tensor.ndim == 1:
        return tensor.astype(dtype, copy=False)
    blocks = tensor.astype(np.float32).reshape(len(tensor), -1, BLOCK)
    extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1)
    # The range is longer below zero, so each block's extreme goes there, whatever its sign.
    lowest = -(1 << bits - 1)
    scales = (extremes / lowest).astype(dtype)
    blocks /= np.where(scales == 0, 1, scales.astype(np.float32))
    integers = np.rint(blocks, out=blocks).clip(lowest, -lowest - 1, out=blocks).astype(np.int8)
    return Quantised(integers.astype(INTEGERS[bits], copy=False), scales)
