"""`shard_map` and `pmap`, against answers worked out with NumPy."""

import functools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback, serialize_executable
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from helpers import random, slow

ROWS = PartitionSpec("i")
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]


@functools.cache
def mesh():
    return Mesh(np.array(jax.devices("vulkan")), "i")


def per_device(function):
    """Each device gets one entry of the first axis, and gives one."""

    def on_shards(*shards):
        return jax.tree.map(lambda it: it[None], function(*(shard[0] for shard in shards)))

    return jax.jit(jax.shard_map(on_shards, mesh=mesh(), in_specs=ROWS, out_specs=ROWS, check_vma=False))


TYPES = [bool, jnp.int4, jnp.bfloat16, np.complex64, np.float32]
TYPES += map(
    slow, [jnp.uint2, np.int8, np.uint16, np.int64, jnp.float8_e4m3fn, np.float16, np.float64, np.complex128]
)


@pytest.mark.parametrize("dtype", TYPES)
def test_moving_every_type(dtype, x64):
    def function(x):
        return (
            lax.all_gather(x, "i", axis=1, tiled=True),
            lax.all_to_all(x, "i", 0, 1, tiled=True),
            lax.ppermute(x, "i", [(0, 2), (2, 1), (3, 3)]),
            lax.all_gather(x, "i", axis_index_groups=[[3, 0], [1, 2]]),
        )

    x = random((4, 4, 3), dtype)
    gathered, crossed, permuted, grouped = map(np.asarray, per_device(function)(x))
    np.testing.assert_array_equal(gathered, [np.concatenate(x, 1)] * 4)
    np.testing.assert_array_equal(crossed, x.transpose(1, 0, 2).reshape(4, 1, 12))
    np.testing.assert_array_equal(permuted, [np.zeros_like(x[0]), x[2], x[0], x[3]])
    np.testing.assert_array_equal(grouped, x[np.array([[3, 0], [1, 2], [1, 2], [3, 0]])])


@pytest.mark.parametrize(
    "dtype", [np.int8, jnp.bfloat16, np.complex64, *map(slow, [np.uint64, np.float16, np.float64])]
)
def test_reducing_every_type(dtype, x64):
    def function(x):
        uneven = [[2], [0, 3, 1]]
        return lax.psum(x, "i"), lax.psum_scatter(x, "i"), lax.psum(x, "i", axis_index_groups=uneven)

    x = (random((4, 4, 5), np.uint8) % 30).astype(dtype)
    total, scattered, uneven = map(np.asarray, per_device(function)(x))
    np.testing.assert_array_equal(total, [x.sum(0)] * 4)
    np.testing.assert_array_equal(scattered, x.sum(0))
    np.testing.assert_array_equal(uneven, np.stack([x.sum(0) - x[2], x[2]])[[0, 0, 1, 0]])


def test_a_sum_goes_in_the_order_of_the_devices_and_narrow_floats_round_once():
    x = random((4, 1001)) * np.float32([[1e6], [1], [-1e6], [1e-3]])
    total, narrow = per_device(lambda x: (lax.psum(x, "i"), lax.psum(x.astype(jnp.bfloat16), "i")))(x)
    np.testing.assert_array_equal(total, [functools.reduce(np.add, x)] * 4)
    rounded = x.astype(jnp.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(narrow, [functools.reduce(np.add, rounded).astype(jnp.bfloat16)] * 4)


def test_a_transfer_of_several_rounds():
    x = random((4, 5_000_003), np.uint16)
    total, passed = per_device(lambda x: (lax.pmax(x, "i"), lax.ppermute(x, "i", RING)))(x)
    np.testing.assert_array_equal(total, [x.max(0)] * 4)
    np.testing.assert_array_equal(passed, np.roll(x, 1, 0))


def test_inside_loops_and_branches():
    def function(x):
        x = lax.fori_loop(0, 3, lambda _, x: lax.ppermute(x, "i", RING) + lax.axis_index("i"), x)
        x = lax.while_loop(lambda x: lax.pmin(x, "i") < 100, lambda x: x + lax.psum(x, "i"), x)
        return lax.cond(lax.psum(x, "i") > 0, lambda: lax.pbroadcast(x, "i", 2) - x, lambda: x)

    x = expected = np.int32([1, 2, 3, 5])
    for _ in range(3):
        expected = np.roll(expected, 1) + np.arange(4)
    while expected.min() < 100:
        expected = expected + expected.sum()
    np.testing.assert_array_equal(per_device(function)(x), expected[2] - expected)


def test_pmap():
    x = random((4, 3))
    np.testing.assert_allclose(jax.pmap(lambda x: x - lax.pmean(x, "i"), "i")(x), x - x.mean(0), atol=1e-6)


def test_a_callback_runs_on_each_device_and_in_jit_on_one():
    seen = []

    def note(x):
        seen.append(x.tolist())
        return np.asarray(x) * 2

    def doubled(x):
        return io_callback(note, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    assert per_device(lambda x: lax.psum(doubled(x), "i"))(np.arange(4)).tolist() == [12] * 4
    assert sorted(seen) == [0, 1, 2, 3]
    result = jax.jit(doubled)(jax.device_put(np.arange(4), NamedSharding(mesh(), ROWS))).block_until_ready()
    assert seen[4:] == [[0, 1, 2, 3]]
    assert all(np.array_equal(it.data, np.arange(0, 8, 2)[it.index]) for it in result.addressable_shards)


def test_a_saved_program_keeps_its_shardings_and_its_donation():
    x = jax.device_put(np.arange(16.0).reshape(4, 4), NamedSharding(mesh(), ROWS))
    compiled = jax.jit(lambda x: x.T + x.sum(), donate_argnums=0).lower(x).compile()
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), backend="vulkan"
    )
    first, second = compiled.runtime_executable(), loaded.runtime_executable()
    assert first.fingerprint == second.fingerprint
    assert str(first.get_output_shardings()) == str(second.get_output_shardings())
    np.testing.assert_array_equal(loaded(x), np.arange(16.0).reshape(4, 4).T + 120)
    assert x.is_deleted()


def test_one_failed_device_fails_those_that_wait_for_it():
    def refuse(x):
        if x == 2:
            raise ValueError("not two")
        return x

    failing = per_device(lambda x: lax.psum(jax.pure_callback(refuse, x, x), "i"))
    for shard in failing(np.arange(4)).addressable_shards:
        with pytest.raises(jax.errors.JaxRuntimeError, match="not two"):
            shard.data.block_until_ready()
    assert failing(np.ones(4, np.int32)).tolist() == [4] * 4


def test_devices_that_part_ways_get_an_error():
    parting = per_device(lambda x: lax.fori_loop(0, x, lambda _, x: lax.psum(x, "i"), x))
    with pytest.raises(jax.errors.JaxRuntimeError, match="other branches or trips"):
        parting(np.int32([1, 1, 2, 1])).block_until_ready()


def test_threads_that_launch_in_opposite_orders():
    def summing(devices):
        sharding = NamedSharding(Mesh(np.array(devices), "i"), ROWS)
        return functools.partial(jax.jit(jnp.sum), jax.device_put(np.arange(12), sharding))

    programs = [summing(jax.devices("vulkan")), summing(jax.devices("vulkan")[:0:-1])]
    results = []
    threads = [
        threading.Thread(
            target=lambda order: results.extend(run() for run in order * 40), args=[order], daemon=True
        )
        for order in (programs, programs[::-1])
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert [int(result) for result in results] == [66] * 160
