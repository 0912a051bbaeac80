"""Elements of 2 and 4 bits, which share bytes on the device and have a byte each on the host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_close, assert_matches_cpu, parent_only, random, run_on, run_tests

BITS = {jnp.int2: 2, jnp.uint2: 2, jnp.int4: 4, jnp.uint4: 4, jnp.float4_e2m1fn: 4}


def assert_moves_as_bytes(function, dtype, *arguments):
    """The CPU back end moves the same numbers as i8, so its own packing plays no part."""

    def widen(x):
        return x.astype(np.int8) if x.dtype == dtype else x

    expected = run_on("cpu", function, *map(widen, arguments))
    jax.tree.map(assert_close, jax.tree.map(widen, run_on("vulkan", function, *arguments)), expected)


@pytest.mark.parametrize("dtype", BITS)
@pytest.mark.parametrize("shape", [(), (0,), (7,), (301, 257)])
def test_an_array_takes_its_bits(dtype, shape):
    x = random(shape, dtype).T
    array = jax.device_put(x)
    assert array.on_device_size_in_bytes() == -(-x.size * BITS[dtype] // 8)
    copy = jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))
    assert np.asarray(array).tobytes() == np.asarray(copy).tobytes() == x.tobytes()


def test_an_array_of_several_pieces_takes_half_a_byte_an_element():
    x, device = np.resize(random(1001, jnp.int4), 2**24 + 3), jax.devices()[0]
    before = device.memory_stats()["bytes_in_use"]
    array = jax.device_put(x).block_until_ready()
    assert device.memory_stats()["bytes_in_use"] - before <= 2**23 + 2
    assert np.asarray(array).tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", [jnp.uint2, jnp.int4])
@pytest.mark.parametrize("shape", [(5, 7), (67, 75), (128, 256)])
def test_moving_keeps_the_neighbours(dtype, shape):
    def move(x, rows, at):
        return (
            x.T,
            x[1:, 3:],
            x[::-1, ::2],
            jnp.concatenate([x, x[:, :3]], 1),
            lax.pad(x, x[0, 0], [(1, 0, 0), (3, 2, 1)]),
            x[rows],
            x.at[rows].set(x[:3]),
            x.at[rows, rows].max(x[0, :3]),
            lax.dynamic_slice(x, (at, at), (3, 5)),
            lax.dynamic_update_slice(x, x[::-1][:-1, :-1], (at, at)),
        )

    assert_moves_as_bytes(move, dtype, random(shape, dtype), np.array([4, 0, 2], np.int32), np.int32(1))


@pytest.mark.parametrize("dtype", [jnp.int2, jnp.uint4])
def test_loops_branches_and_sorts(dtype):
    def run(x, count):
        rolled = lax.fori_loop(0, count, lambda _, x: jnp.roll(x, 3), x)
        rows = lax.scan(lambda last, row: (row, last), x[0], x)[1]
        return rolled, rows, lax.cond(count > 2, lambda: x[::-1], lambda: x), lax.sort(x)

    assert_moves_as_bytes(run, dtype, random((9, 13), dtype), np.int32(5))


@pytest.mark.parametrize("dtype", BITS)
def test_conversions(dtype):
    x = random(4099, dtype)
    wide = x.astype(np.float32)
    there, back = run_on("vulkan", lambda x, wide: (x.astype(np.float32), wide.astype(dtype)), x, wide)
    assert there.tobytes() == wide.tobytes() and back.tobytes() == x.tobytes()


@pytest.mark.parametrize("count", [7, 5001])
def test_constants_of_the_same_bytes_are_packed_each_by_its_type(count):
    values = random(count, jnp.uint2)
    constants = [values.astype(dtype) for dtype in (jnp.uint2, jnp.uint4, np.uint8)]
    at = np.arange(count, dtype=np.int32)[::-1]
    for found in run_on("vulkan", lambda at: [jnp.asarray(it)[at] for it in constants], at):
        assert found.tobytes() == values[::-1].tobytes()


def test_a_donated_array_is_updated_in_place():
    x, row = random((9, 13), jnp.int4), random(13, jnp.int4, seed=1)
    array = jax.device_put(x)
    address = array.unsafe_buffer_pointer()
    updated = jax.jit(lambda x, row: x.at[3].set(row), donate_argnums=0)(array, row)
    assert array.is_deleted() and updated.unsafe_buffer_pointer() == address
    x[3] = row
    assert_close(np.asarray(updated), x)


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.float4_e2m1fn])
def test_callbacks_see_a_byte_an_element(dtype):
    x, seen = random(7, dtype), []

    def reverse(x):
        seen.append(np.asarray(x).tobytes())
        return np.asarray(x)[::-1]

    found = run_on("vulkan", lambda x: jax.pure_callback(reverse, jax.ShapeDtypeStruct((7,), dtype), x), x)
    assert seen == [x.tobytes()] and found.tobytes() == x[::-1].tobytes()


def linear(blocks, scales, x):
    return x @ (blocks.astype(x.dtype) * scales.astype(x.dtype)).reshape(len(blocks), -1).T


def quantised(dtype, rows, depth):
    scales = (random((256, depth // 32, 1)) / 64).astype(np.float16)
    return random((256, depth // 32, 32), dtype), scales, random((rows, depth))


@pytest.mark.parametrize(("rows", "depth"), [(1, 576), (1, 1024), (64, 256)])
def test_products_unpack_their_weights_as_they_load_them(rows, depth):
    arguments = quantised(jnp.int4, rows, depth)
    assert_matches_cpu(linear, *arguments)
    assert Dump(linear, *arguments).kernels[0].startswith("gem")


def test_a_matrix_vector_product_loads_32_weights_at_once():
    dump = Dump(linear, *quantised(jnp.int4, 1, 1024))
    dump.assert_kernels(r"gemv \d+x\d+x32")


def test_int4_weights_take_about_half_the_memory_of_int8():
    def memory(dtype):
        found = jax.jit(linear).lower(*quantised(dtype, 1, 1024)).compile().memory_analysis()
        return found.argument_size_in_bytes + found.temp_size_in_bytes + found.output_size_in_bytes

    assert memory(jnp.int4) <= 0.55 * memory(np.int8)


@parent_only
def test_as_on_a_discrete_gpu():
    run_tests(
        __file__, "-k", "not (shape1 or shape2)", VKPJRT_SCHEDULE="gpu", VKPJRT_STAGING=1, VKPJRT_GUARDS=1
    )
