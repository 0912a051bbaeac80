"""However a program unpacks and scales its weights, a product does that as it loads them."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_tests

OUTPUTS, INPUTS = 192, 576


@parent_only
def test_on_a_large_gpu():
    run_tests(__file__, VKPJRT_PROFILE="h100", VKPJRT_SCHEDULE="auto", VKPJRT_GUARDS=1, **driver("mesa26"))


def scales(*shape):
    """Powers of two, so that each weight is exact in 16 bits."""
    return np.exp2(random(shape, np.uint8) % 4 - 6.0).astype(np.float16)


def int4_blocks():
    def weights(integers, scales):
        return (integers.astype(np.float16) * scales).reshape(OUTPUTS, INPUTS).T

    return weights, random((OUTPUTS, INPUTS // 32, 32), jnp.int4), scales(OUTPUTS, INPUTS // 32, 1)


def int8_columns():
    return lambda integers, scales: integers * scales, random((INPUTS, OUTPUTS), np.int8), scales(OUTPUTS)


def shifted_words():
    """As GPTQ stores them: eight neighbours along the depth in a word, and groups with a zero point."""

    def weights(words, zeros, scales):
        nibbles = words[:, None] >> 4 * jnp.arange(8, dtype=np.uint32)[:, None] & 15
        return ((nibbles.reshape(-1, 64, OUTPUTS).astype(np.float16) - zeros) * scales).reshape(INPUTS, -1)

    zeros = (random((INPUTS // 64, 1, OUTPUTS), np.uint8) % 16).astype(np.float16)
    return weights, random((INPUTS // 8, OUTPUTS), np.uint32), zeros, scales(INPUTS // 64, 1, OUTPUTS)


def gguf_blocks(size, unpack):
    def weights(blocks):
        scales = lax.bitcast_convert_type(blocks[..., :2], np.float16)[..., None]
        return (unpack(blocks[..., 2:]).astype(np.float16) * scales).reshape(OUTPUTS, INPUTS).T

    parts = scales(OUTPUTS, INPUTS // 32, 1).view(np.uint8), random((OUTPUTS, INPUTS // 32, size), np.uint8)
    return weights, np.concatenate(parts, -1)


FORMATS = {
    "int4": int4_blocks,
    "int8": int8_columns,
    "words": shifted_words,
    "Q8_0": lambda: gguf_blocks(32, lambda it: it.view(np.int8)),
    "Q4_0": lambda: gguf_blocks(16, lambda it: jnp.concatenate([it & 15, it >> 4], -1).view(np.int8) - 8),
}


@pytest.mark.parametrize("rows", [1, 3, 40])
@pytest.mark.parametrize("name", FORMATS)
def test_no_weights_are_stored(name, rows):
    weights, *stored = FORMATS[name]()

    def linear(x, *stored):
        return jnp.dot(x, weights(*stored), preferred_element_type=np.float32)

    x = np.round(random((rows, INPUTS))).astype(np.float16)
    kernels = [kernel for kernel in Dump(linear, x, *stored).kernels if not kernel.startswith("sum")]
    assert [kernel[:4] for kernel in kernels] == ["gemm" if rows > 8 else "gemv"], kernels
    assert ("scaled sums" in kernels[0]) == (rows <= 8), kernels
    assert_matches_cpu(linear, x, *stored, rtol=0, atol=0)
