"""Programs that run into what devices limit, and indices that try to leave their buffers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import assert_matches_cpu, driver, parent_only, random, run_on, run_tests, slow

HOSTILE = np.array([-(2**31), -(2**30) - 1, -9, -1, 0, 4, 5, 7, 2**29, 2**30, 2**31 - 1], np.int32)


def test_more_workgroups_than_one_dimension_holds():
    count = 4 * 256 * 65_535 + 1029
    result = run_on(
        "vulkan", lambda step: (jnp.arange(count, dtype=np.int32) * step >> 3).astype(np.int8), np.int32(3)
    )
    np.testing.assert_array_equal(result, (np.arange(count, dtype=np.int32) * 3 >> 3).astype(np.int8))


def test_arrays_and_arenas_over_the_binding_range():
    def ends(step):
        table = lax.optimization_barrier(jnp.cumsum(jnp.full((35_000, 1000), step), 1))
        return table[-1] + table[::-1].max(0)

    assert_matches_cpu(ends, np.int32(3))


def test_more_operands_than_bindings():
    assert_matches_cpu(lambda *parts: sum(parts), *(random(2048, np.int32, seed) for seed in range(70)))


@pytest.mark.parametrize("counted", [True, False])
def test_loops_are_not_cut_short(counted):
    def run(x, trips):
        return lax.fori_loop(0, 70_001 if counted else trips, lambda i, x: x * 3 + i, x)

    assert_matches_cpu(run, random(3, np.int32), np.int32(70_001))


def test_a_million_trips():
    assert_matches_cpu(lambda x: lax.fori_loop(0, 1_000_000, lambda i, x: x * 5 + i, x), np.int32(1))


def test_long_rows_of_elements_that_loop_themselves():
    x = np.round(100 * abs(random((3, 60_000))))
    assert_matches_cpu(
        lambda x, y: (lax.rem(x, y).sum(1), lax.rem(x.T, y).sum(0)), x, np.float32(7), rtol=0, atol=0
    )


def test_atomic_retries_end_on_nan():
    updates = np.array([np.nan, 1, np.inf, -np.inf] * 64, np.float32)
    indices = np.arange(256, dtype=np.int32) % 7 % 4 + np.tile([0, 4, 4, 4], 64).astype(np.int32)
    assert_matches_cpu(
        lambda x, i, u: (x.at[i].add(u), x.at[i].max(u), x.at[i].mul(u)),
        np.ones(9, np.float32),
        indices,
        updates,
    )


def test_every_update_of_one_element_counts():
    ones = np.ones(200_000, np.int32)
    assert_matches_cpu(lambda i, u: jnp.zeros(2, np.int16).at[i].add(u), ones, ones.astype(np.int16))


def test_nan_and_signed_zeros_in_orderings():
    x = np.array(
        [[0.0, -0.0, np.nan, -1, np.inf, -np.nan, -0.0, 0.0] * 9, [-0.0, 0.0, -3, -np.inf] * 18], np.float32
    )

    def orderings(x):
        return jnp.argsort(x), x.argmax(1), x.argmin(1), jnp.isnan(x.max(1)), lax.top_k(x[1], 40)[1]

    assert_matches_cpu(orderings, x)
    assert not np.signbit(run_on("vulkan", jnp.max, x[1])) and np.signbit(run_on("vulkan", jnp.min, -x[1]))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int8])
def test_hostile_indices_are_clamped_or_dropped(dtype):
    numbers = lax.ScatterDimensionNumbers((1,), (0,), (0, 1))

    def run(x, indices):
        pairs = jnp.stack(jnp.meshgrid(indices, indices), -1).reshape(-1, 2)
        slices = jax.vmap(lambda start: lax.dynamic_slice(x, start, (2, 3), allow_negative_indices=False))(
            pairs
        )
        updated = [
            lax.dynamic_update_slice(x, -x[:2, :3], (i, i), allow_negative_indices=False)
            for i in indices[::5]
        ]
        return slices, updated, lax.scatter_add(x, pairs, jnp.ones((len(pairs), 3), x.dtype), numbers)

    assert_matches_cpu(run, random((5, 7), np.int32), HOSTILE.astype(dtype))


@pytest.mark.parametrize("shape", [(12,), (12, 1), (12, 16)])
@pytest.mark.parametrize("index", [-100, 2**29])
def test_one_dropped_update_touches_nothing(shape, index):
    def run(x, i):
        return x.at[i].add(1, mode="drop"), x.at[jnp.stack([i, i])].max(1, mode="drop")

    assert_matches_cpu(run, random(shape), np.int32(index))


def test_top_k_among_nans_loses_no_element():
    keys = np.where(random(5000, bool), np.nan, random(5000)).astype(np.float32)
    order = run_on("vulkan", lambda keys: lax.top_k(keys, 5000)[1], keys)
    assert sorted(order) == list(range(5000))


def test_a_selection_of_masked_bits():
    def run(choice, x, y):
        return jnp.where(choice > 0, y, x & np.uint32(0x7FFFFFFF) | y & np.uint32(0x80000000))

    assert_matches_cpu(run, random(64), random(64, np.uint32), random(64, np.uint32, 1))


def test_empty_arrays_everywhere():
    def run(empty, x):
        joined = jnp.concatenate([empty, x]), jnp.pad(empty, 1, constant_values=2), x.at[:0].add(empty)
        reduced = (
            empty.sum(0),
            empty.max(0, initial=-1),
            empty.T @ empty,
            jnp.sort(empty),
            jnp.cumsum(empty, 0),
        )
        return joined, reduced, x[empty[:, 0].astype(int)], lax.scan(lambda c, e: (c + e, c), x[0], empty)

    assert_matches_cpu(run, np.zeros((0, 3), np.float32), random((2, 3)))


def test_a_branch_index_that_the_device_has_just_written():
    def run(x):
        return lax.switch((x @ x).sum().astype(np.int32) % 3, [jnp.negative, jnp.square, jnp.abs], x)

    for fill in (1, 2, 3):
        assert_matches_cpu(run, np.full((257, 257), fill, np.int32))


@parent_only
@pytest.mark.parametrize("family", ["cpu", slow("gpu")])
def test_on_the_oldest_driver(family):
    run_tests(__file__, VKPJRT_SCHEDULE=family, VKPJRT_GUARDS=1, **driver("mesa22"))
