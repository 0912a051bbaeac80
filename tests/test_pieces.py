"""Values that are too large to store, or far larger than their sources, are computed a piece at a time."""

import functools
import os
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dumps import Dump
from helpers import (
    assert_matches_cpu,
    compile_for,
    driver,
    parent_only,
    placeholders,
    randoms,
    run_on,
    run_tests,
)

MIB = 1 << 20


@parent_only
@pytest.mark.slow
def test_in_the_gpu_family():
    run_tests(__file__, VKPJRT_SCHEDULE="gpu", VKPJRT_GUARDS=1, **driver("mesa26"))


def temporaries(function, *arguments):
    return compile_for("vulkan", function, *arguments).memory_analysis().temp_size_in_bytes


def two_layers(q, k, v):
    first = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    return jnp.sin(jax.nn.dot_product_attention(first, v, k, local_window_size=(99, 0))).sum()


def by_hand_with_dropout(q, k, v):
    weights = jax.nn.softmax(jnp.einsum("qhd,khd->hqk", q, k) / 4, where=jnp.tri(len(q), dtype=bool))
    kept = jax.random.bernoulli(jax.random.key(0), 0.9, weights.shape)
    return jnp.square(jnp.einsum("hqk,khd->qhd", weights * kept, v)).sum()


@pytest.mark.parametrize(
    ("loss", "tokens", "heads", "key_heads"),
    [(two_layers, 2053, 1, 1), (two_layers, 1024, 4, 2), (by_hand_with_dropout, 736, 8, 8)],
)
def test_the_gradient_of_attention(loss, tokens, heads, key_heads):
    gradient, counts = jax.grad(loss, (0, 1, 2)), (heads, key_heads, key_heads)
    arguments = randoms(*[(tokens, count, 8) for count in counts])
    assert "repeat" in Dump(gradient, *arguments).plan
    assert_matches_cpu(gradient, *arguments, atol=2e-4)
    # One array of these scores would take at least 4 GiB.
    assert temporaries(gradient, *placeholders(*[(32768, count, 64) for count in counts])) < 128 * MIB * heads


SINKS = {
    "rows": lambda y: jax.nn.logsumexp(y, -1),
    "columns": lambda y: y.max(0),
    "both": lambda y: (y.argmin(0), y.argmax(1), jnp.square(y).mean()),
    "gather": lambda y: jnp.take_along_axis(jax.nn.log_softmax(y), jnp.arange(len(y))[:, None] % 999, 1),
    "last_row": lambda y: jnp.tanh(y)[-1],
    "corner": lambda y: (y[:2, :3], y[7, -1]),
    "padded": lambda y: jax.nn.softmax(jnp.concatenate([y, jnp.ones((len(y), 1))], 1))[:, -1],
}


@pytest.mark.parametrize("sink", SINKS)
def test_what_is_made_of_a_large_product(sink):
    def run(x, w):
        return SINKS[sink](x @ w)

    assert_matches_cpu(run, *(np.round(it) for it in randoms((3001, 4), (4, 1500))), rtol=1e-4)
    # The product has over 2^32 elements, and is too deep to be computed again by choice.
    assert temporaries(run, *placeholders((70_000, 512), (512, 70_001), dtype=jnp.bfloat16)) < 1024 * MIB


def test_a_product_that_is_a_result_is_computed_once():
    def run(x, w):
        return x @ w, (x @ w).sum(1)

    assert "repeat" not in Dump(run, *randoms((3000, 4), (4, 1500))).plan


def test_a_result_that_is_too_large_is_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        temporaries(lambda x, w: jnp.sort(x @ w)[:, 0], *placeholders((70_000, 8), (8, 70_000)))


def test_a_slice_of_a_long_iota():
    with jax.enable_x64():
        got = run_on("vulkan", lambda k: (jnp.arange(2**33 + 5) * k)[-2:], np.int64(3))
    np.testing.assert_array_equal(got, [3 * (2**33 + 3), 3 * (2**33 + 4)])


def random_region(seed, x, w):
    """Moves a large product about, and makes small results of it. All values are small whole numbers."""
    chance, y = Random(seed), x @ w

    def axis(y):
        return chance.randrange(y.ndim)

    def longest(y):
        return int(np.argmax(y.shape))

    steps = [
        lambda y: y.transpose(chance.sample(range(y.ndim), y.ndim)),
        lambda y: (
            y.reshape(chance.choice([2, 3, 4]), -1, *y.shape[-1:]) if y.size // y.shape[-1] % 12 == 0 else y
        ),
        lambda y: y.reshape(-1, y.shape[-1]),
        lambda y: y - y.max(axis(y), keepdims=True),
        lambda y: y * (jnp.arange(y.shape[-1]) % 3),
        lambda y: y[..., 1:],
        lambda y: jnp.flip(y, axis(y)),
        lambda y: jnp.concatenate([y, -y], axis(y)),
        lambda y: jnp.pad(y, [(0, int(number == y.ndim - 1)) for number in range(y.ndim)]),
    ]
    sinks = [
        lambda y: y.sum(longest(y)),
        lambda y: y.argmax(longest(y)),
        lambda y: y.min(tuple(range(1, y.ndim))),
        lambda y: jnp.moveaxis(y, longest(y), -1) @ (jnp.arange(3 * max(y.shape)).reshape(-1, 3) % 2.0),
        lambda y: y.take(y.shape[longest(y)] // 2, longest(y)),
    ]
    results = []
    for _ in range(3):
        y = chance.choice(steps)(y)
        results.append(chance.choice(sinks)(y))
    return results


def test_random_regions():
    arguments, pieced = [np.round(it) for it in randoms((6, 700, 3), (3, 1010))], 0
    count = int(os.environ.get("VKPJRT_TEST_PROGRAMS", 36)) // 6
    for seed in range(count):
        run = functools.partial(random_region, seed)
        assert_matches_cpu(run, *arguments, rtol=0, atol=0)
        pieced += "repeat" in Dump(run, *arguments).plan
    # The rest have no axis that all their steps keep, and are stored whole.
    assert pieced >= count // 3
