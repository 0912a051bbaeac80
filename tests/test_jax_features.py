"""The rows of the feature table in docs/jax.md that no other file tests."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from jax.sharding import NamedSharding, PartitionSpec

from helpers import assert_matches_cpu, random, run_on, run_python


def test_dlpack_copies_through_the_host():
    device, x = jax.devices("vulkan")[0], random(3)
    on_device = jnp.from_dlpack(x, device=device, copy=True)
    assert on_device.device == device
    np.testing.assert_array_equal(np.from_dlpack(on_device, device="cpu"), x)
    np.testing.assert_array_equal(np.from_dlpack(on_device), x)
    np.testing.assert_array_equal(jnp.from_dlpack(on_device), x)
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(on_device, copy=False)


def test_collectives_over_one_device():
    x, mesh, spec = random((1, 4)), jax.make_mesh((1,), ("i",)), PartitionSpec("i")

    def function(x):
        return lax.psum(x, "i") + lax.all_gather(x, "i", tiled=True) + lax.axis_index("i")

    sharded = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec)
    np.testing.assert_array_equal(jax.jit(sharded)(jax.device_put(x, NamedSharding(mesh, spec))), 2 * x)
    np.testing.assert_array_equal(jax.pmap(function, "i")(x), 2 * x)


def test_linear_algebra_inside_shard_map():
    a, mesh, spec = random((2, 3, 3)), jax.make_mesh((1,), ("i",)), PartitionSpec("i")
    sharded = jax.shard_map(jnp.linalg.inv, mesh=mesh, in_specs=spec, out_specs=spec)
    inverse = jax.jit(sharded)(jax.device_put(a, NamedSharding(mesh, spec)))
    np.testing.assert_allclose(inverse, np.linalg.inv(a), atol=1e-4)


def test_an_export_with_a_symbolic_batch():
    a, shape = random((2, 3, 3)), jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, 3"), np.float32)
    exported = jax.export.export(jax.jit(jnp.linalg.svdvals))(shape)
    np.testing.assert_allclose(exported.call(a), np.linalg.svd(a, compute_uv=False), atol=1e-5)


def test_attention_ragged_and_sparse_products():
    def function(x, sizes):
        return (
            jax.nn.dot_product_attention(x, x, x, is_causal=True),
            lax.ragged_dot(x[0], x[:2], sizes),
            sparse.BCOO.fromdense(x[0], nse=16) @ x[1],
        )

    assert_matches_cpu(function, random((4, 4, 4)), np.int32([1, 3]))


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1), (np.float32, 9), (np.complex64, 4)])
def test_tridiagonal_solve_swaps_rows(dtype, size):
    below, diagonal, above = random((3, 3, size), dtype)
    diagonal[1, : size - 1] = 0
    below[2], diagonal[2] = 0, 0  # Singular, so all NaN.
    assert_matches_cpu(lax.linalg.tridiagonal_solve, below, diagonal, above, random((3, size, 2), dtype))


def test_tridiagonal_solve_perturbs_a_singular_matrix():
    solve = functools.partial(lax.linalg.tridiagonal_solve, perturb_singular=True)
    x = run_on("vulkan", solve, *np.float32([[0, 1], [1, 3], [3, 0]]), np.float32([[1], [4]]))
    assert 1e6 < abs(x[1, 0]) < np.inf
    np.testing.assert_allclose(x[0] / x[1], -3, rtol=1e-5)  # The matrix's null vector.


def test_a_trace_names_kernels_by_source_line(tmp_path):
    code = """
        @jax.jit
        def model(x):
            y = x @ x
            return jnp.sort(y)

        model(np.ones((64, 64), np.float32)).block_until_ready()
    """
    # The same program from other lines is in the disk cache by then.
    run_python("\n" * 10 + code, VKPJRT_CACHE_DIR=tmp_path / "cache")
    run_python(code, VKPJRT_TRACE=tmp_path / "trace.json", VKPJRT_CACHE_DIR=tmp_path / "cache")
    events = [event for event in json.loads((tmp_path / "trace.json").read_text()) if event["ph"] == "X"]
    assert all(event["dur"] > 0 for event in events)
    assert {event["name"].rpartition(" ")[2] for event in events} == {"<string>:5", "<string>:6"}
