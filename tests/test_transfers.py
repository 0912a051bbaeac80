"""Arrays on their way to, between and from devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from helpers import driver, parent_only, random, run_python, run_tests

MEMORY_KINDS = ["device", "pinned_host", "unpinned_host"]
VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "gapped": lambda x: x[1:, ::2, 1::3],
    "reversed": lambda x: x[::-1, :, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:1, :, :1], (4, 5, 6)),
    "scalar": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def memory(kind):
    return jax.device_put(0).sharding.with_memory_kind(kind)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float32, np.complex64])
def test_host_strides(view, dtype):
    host = VIEWS[view](random((3, 5, 7), dtype))
    np.testing.assert_array_equal(jax.device_put(host), host, strict=True)


@pytest.mark.parametrize(
    "dtype", [jnp.int4, jnp.uint8, jnp.bfloat16, jnp.float8_e4m3fn, jnp.int64, jnp.complex128]
)
def test_element_types_keep_their_bits(dtype):
    host = random(33, dtype)
    with jax.enable_x64():
        back = np.asarray(jax.device_put(host))
    assert (back.dtype, back.tobytes()) == (host.dtype, host.tobytes())


def test_an_upload_is_a_copy():
    host = np.arange(1 << 16, dtype=np.float32)
    uploaded = jax.device_put(host)
    host[:] = -1
    np.testing.assert_array_equal(uploaded, np.arange(1 << 16))


def test_a_large_array_of_odd_size():
    host = random(70_000_001, np.uint8)
    assert np.array_equal(jax.device_put(host), host)


@pytest.mark.parametrize("source", MEMORY_KINDS)
@pytest.mark.parametrize("destination", MEMORY_KINDS)
def test_copies_between_memory_kinds(source, destination):
    host = random(1001)
    first = jax.device_put(host, memory(source))
    second = jax.device_put(first, memory(destination), may_alias=False)
    assert (first.sharding.memory_kind, second.sharding.memory_kind) == (source, destination)
    np.testing.assert_array_equal(first, host)
    first.delete()
    np.testing.assert_array_equal(second, host)


def test_a_program_takes_and_gives_host_memory():
    def double(x):
        return jax.device_put(jax.device_put(x, jax.memory.Space.Device) * 2, jax.memory.Space.Host)

    host = random(9)
    result = jax.jit(double, out_shardings=memory("pinned_host"))(jax.device_put(host, memory("pinned_host")))
    assert result.sharding.memory_kind == "pinned_host"
    np.testing.assert_array_equal(result, host * 2)


def test_to_and_from_the_cpu_back_end():
    host = random((4, 5))
    on_vulkan = jax.device_put(jax.device_put(host, jax.devices("cpu")[0]), jax.devices("vulkan")[0])
    np.testing.assert_array_equal(jax.device_put(on_vulkan + 1, jax.devices("cpu")[0]), host + 1)


def test_memory_statistics_follow_an_array():
    device = jax.devices("vulkan")[0]
    array = jax.device_put(np.zeros(1 << 24, np.uint8)).block_until_ready()
    during = device.memory_stats()
    assert during["bytes_limit"] >= during["peak_bytes_in_use"] >= during["bytes_in_use"] >= array.nbytes


@parent_only
def test_with_staging_forced():
    run_tests(__file__, VKPJRT_STAGING="on")


@parent_only
def test_two_drivers_in_one_process():
    code = """
        first, second = jax.devices("vulkan")
        assert first.driver != second.driver
        x = jax.device_put(np.arange(5.0), first) + 1
        y = jax.device_put(x, second) * 2
        assert (x.device, y.device) == (first, second)
        assert (jax.device_put(y, first) + x).tolist() == [3, 6, 9, 12, 15]

        mesh = jax.sharding.Mesh([first, second], "devices")
        print(jax.jit(jnp.sum)(jax.device_put(np.ones(4), jax.NamedSharding(mesh, jax.P("devices")))))
    """
    assert run_python(code, **driver("mesa22", "swiftshader")).stdout == "4.0\n"
