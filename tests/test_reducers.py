"""Reducers from JAX that are not elementwise. Those that capture values are in test_stablehlo_text.py."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import assert_close, random, run_on


def greatest_common_divisor(a, b):
    return lax.while_loop(lambda it: it[1] != 0, lambda it: (it[1], it[0] % it[1]), (a, b))[0]


def by_a_branch(a, b):
    return lax.cond(a > b, lambda: a, lambda: b)


def by_a_loop_in_a_branch(a, b):
    """The loop would never end for the arguments that do not take its branch."""
    return lax.cond(a < b, lambda: lax.while_loop(lambda it: it != b, lambda it: it + 1, a), lambda: a)


def by_small_tensors(a, b):
    pair = lax.dynamic_update_slice(jnp.pad(a[None], (0, 2)), b[None], (1 + a % 2,))
    square = jnp.stack([jnp.sort(pair), jnp.cumsum(pair)])
    return (square @ square.T)[0, 0] - jnp.square(pair).sum() + square[0, -1]


@pytest.mark.parametrize(
    ("reducer", "reference"),
    [
        (greatest_common_divisor, np.gcd),
        (by_a_branch, np.maximum),
        (by_a_loop_in_a_branch, np.maximum),
        (by_small_tensors, np.maximum),
    ],
)
def test_reducers_with_control_flow_and_tensors(reducer, reference):
    x = (random((5, 7), np.int32) % 50 + 1) * np.int32([[2], [3], [4], [6], [35]])
    result = run_on("vulkan", lambda x: lax.reduce(x, np.int32(0), reducer, [1]), x)
    assert_close(result, functools.reduce(reference, x.T))
