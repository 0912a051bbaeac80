"""Sorts: in one thread's registers, in a workgroup's shared memory, and by merges beyond that."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_tests


@parent_only
@pytest.mark.parametrize(
    ("name", "settings", "selection"),
    [
        ("mesa26", {"VKPJRT_PROFILE": "h100"}, "short or 12004 or several or loop"),
        ("mesa22", {"VKPJRT_SCHEDULE": "cpu"}, "12004 or loop"),
    ],
    ids=["h100", "mesa22"],
)
def test_on_other_targets(name, settings, selection):
    run_tests(__file__, "-k", selection, VKPJRT_GUARDS=1, **settings, **driver(name))


def with_ties(shape, dtype=np.float32, seed=0):
    return np.round(4 * random(shape, seed=seed)).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((50, 3), r"sort x3, \d+ threads"),
        ((700, 8), r"sort x8, \d+ threads"),
        ((5,), "sort .* in shared memory"),
        ((301, 17), "sort .* in shared memory"),
        ((45, 100), "sort .* in shared memory"),
        ((3, 1000), "sort .* in shared memory"),
    ],
)
def test_short_rows_take_one_kernel(shape, kernel):
    x = with_ties(shape)
    Dump(jnp.argsort, x).assert_kernels(kernel)
    assert_matches_cpu(jnp.argsort, x)


@pytest.mark.parametrize("length", [2**13, 2**13 + 1, 12_004])
def test_long_rows_start_with_blocks(length):
    x = with_ties((2, length), np.int32)
    first, *merges = Dump(jnp.argsort, x).kernels
    assert first.startswith("sort") and 1 <= len(merges) <= 4 and all(it.startswith("merge") for it in merges)
    assert_matches_cpu(jnp.argsort, x)


@pytest.mark.usefixtures("x64")
def test_several_keys_and_payloads_of_any_type():
    dtypes = [np.bool_, np.int8, np.int64, jnp.bfloat16, np.complex64]
    operands = [with_ties((6, 203), dtype, seed) for seed, dtype in enumerate(dtypes)]
    assert_matches_cpu(lambda *operands: lax.sort(operands, num_keys=3), *operands)


@parent_only
def test_keys_too_wide_for_shared_memory():
    operands = [with_ties(5, np.int32, seed) * (seed > 260) for seed in range(270)]
    assert_matches_cpu(lambda *operands: lax.sort(operands, num_keys=len(operands))[-1], *operands)


def test_a_small_loop_that_sorts_is_one_kernel():
    def shuffle(x):
        return lax.fori_loop(0, 7, lambda trip, x: jnp.sort(x * 37 % 101 + trip) + x, x)

    x = abs(with_ties((20, 90), np.int32))
    assert Dump(shuffle, x).plan.count("persistent kernel") == 1
    assert_matches_cpu(shuffle, x)
