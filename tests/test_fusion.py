"""Which operations share a kernel or a dispatch, and what is stored between them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, compile_for, placeholders, random

MIB = 1 << 20


@pytest.mark.parametrize("dimensions", [3, 20])
def test_a_short_reduction_inside_another_stores_nothing(dimensions):
    def nearest(points, centres):
        distances = jnp.square(points[:, None] - centres).sum(-1)
        return jnp.sqrt(distances).argmin(1)

    arguments = [np.round(4 * random((count, dimensions), seed=count)) for count in (3000, 500)]
    Dump(nearest, *arguments).assert_kernels("reduce")
    assert_matches_cpu(nearest, *arguments)


def test_a_sum_of_products_keeps_two_alive():
    def run(x, weights):
        return sum([jnp.tanh(x @ w) for w in weights])

    compiled = compile_for("vulkan", run, *placeholders((512, 16), (12, 16, 512)))
    assert compiled.memory_analysis().temp_size_in_bytes <= 2 * MIB
    assert_matches_cpu(run, random((40, 16)), random((5, 16, 24)))


def test_small_independent_kernels_share_a_dispatch():
    def step(parameters, gradients):
        return jax.tree.map(lambda p, g: p - g / jnp.linalg.norm(g), parameters, gradients)

    leaves = [random(shape) for shape in [(5,), (40, 30), (64,), (3, 3, 7), (1000,)]]
    assert Dump(step, leaves, leaves).plan.count("dispatch ") == 1
    assert_matches_cpu(step, leaves, leaves)


@pytest.mark.parametrize("shape", [(50, 128), (3, 1001), (300, 7)])
def test_a_row_kernel_stores_what_a_gradient_will_need(shape):
    def normalise(x):
        centred = x - (mean := x.mean(1, keepdims=True))
        scale = lax.rsqrt(jnp.square(centred).mean(1, keepdims=True) + 1e-5)
        return mean, centred, scale, centred * scale

    def loss(x):
        return jnp.sin(jax.nn.softmax(normalise(x)[-1])).sum()

    def read_later(x):
        return [part[::-1] for part in normalise(x)]

    assert sum(kernel.startswith("reduce") for kernel in Dump(read_later, random(shape)).kernels) == 1
    assert_matches_cpu(read_later, random(shape))
    assert_matches_cpu(jax.value_and_grad(loss), random(shape))
