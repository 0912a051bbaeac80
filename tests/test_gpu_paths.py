"""The groups that take several kernels on a large GPU: that they do, and that the results are right."""

import os

import jax.numpy as jnp
import numpy as np
import pytest

from dumps import Dump
from helpers import (
    assert_close,
    assert_matches_cpu,
    driver,
    parent_only,
    random,
    run_on,
    run_tests,
    whole_numbers,
)

PROFILE = os.environ.get("VKPJRT_PROFILE")
on_a_large_gpu = pytest.mark.skipif(PROFILE != "h100", reason="test_under_a_profile runs it")
on_a_phone = pytest.mark.skipif(PROFILE != "adreno740", reason="test_under_a_profile runs it")


@parent_only
@pytest.mark.parametrize("profile", ["h100", "adreno740"])
def test_under_a_profile(profile):
    run_tests(__file__, VKPJRT_PROFILE=profile, VKPJRT_SCHEDULE="auto", VKPJRT_GUARDS=1, **driver("mesa26"))


@on_a_large_gpu
@pytest.mark.parametrize(
    ("dtype", "total", "template"),
    [
        (np.float32, np.float32, "shared-tile"),
        (np.float16, np.float32, "cooperative"),
        (np.int8, np.int32, "cooperative"),
    ],
)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(32, 4096, 64), (37, 4099, 29)])
def test_split_k(dtype, total, template, rows, depth, columns):
    def layer(x, weights, bias):
        return jnp.maximum(jnp.dot(x, weights, preferred_element_type=total) + bias, 0).T

    arguments = whole_numbers((rows, depth), (depth, columns), (columns,), dtype=dtype)
    Dump(layer, *arguments).assert_kernels(f"gemm {template} .* split-K", r"sum \d+ parts")
    assert_matches_cpu(layer, *arguments, rtol=0, atol=0)


@on_a_large_gpu
@pytest.mark.parametrize(("rows", "columns", "tile"), [(9, 4000, r"(8|16)x"), (4000, 9, r"\d+x(8|16)x")])
def test_few_lines_take_a_narrow_tile_of_matrix_units(rows, columns, tile):
    arguments = whole_numbers((rows, 40), (40, columns), dtype=np.float16)
    Dump(jnp.dot, *arguments).assert_kernels(f"gemm cooperative {tile}")
    assert_matches_cpu(jnp.dot, *arguments, rtol=0, atol=0)


@on_a_large_gpu
def test_the_setting_turns_matrix_units_off(monkeypatch):
    arguments = whole_numbers((96, 64), (64, 96), dtype=np.float16)
    Dump(jnp.dot, *arguments).assert_kernels("gemm cooperative")
    monkeypatch.setenv("VKPJRT_MATRIX_UNITS", "false")
    Dump(jnp.dot, *arguments).assert_kernels("gemm shared-tile")


@on_a_large_gpu
def test_a_split_reads_nothing_past_the_depth():
    left, right = whole_numbers((24, 4099), (4099, 24))
    left[3, -1] = left[5, 0] = np.inf
    Dump(jnp.dot, left, right).assert_kernels("gemm .* split-K", "sum")
    assert_matches_cpu(jnp.dot, left, abs(right) + 1, rtol=0, atol=0)


@on_a_large_gpu
@pytest.mark.parametrize(("dtype", "template"), [(np.float32, "shared-tile"), (np.float16, "cooperative")])
def test_repacking(dtype, template):
    def product(a, b):
        return jnp.dot(a[::4, ::4], b[::4, ::4], preferred_element_type=np.float32)

    arguments = whole_numbers((4 * 70, 4 * 67), (4 * 67, 4 * 61), dtype=dtype)
    Dump(product, *arguments).assert_kernels("repack", "repack", f"gemm {template}")
    assert_matches_cpu(product, *arguments, rtol=0, atol=0)


@on_a_large_gpu
def test_a_long_epilogue_takes_its_totals_in_a_loop():
    def layer(x, weights):
        y = x @ weights
        for _ in range(9):
            y = jnp.sin(y) + y
        return y

    arguments = whole_numbers((150, 24), (24, 131))
    Dump(layer, *arguments).assert_kernels("gemm shared-tile .* epilogue x4,")
    assert_matches_cpu(layer, *arguments, atol=1e-4)


@on_a_phone
@pytest.mark.parametrize(
    ("method", "dtype"), [("add", np.float32), ("add", np.int8), ("max", np.float16), ("min", np.int32)]
)
@pytest.mark.parametrize("bins", [10, 5000])
def test_colliding_updates_merge_in_shared_memory(method, dtype, bins):
    def scatter(x, at, updates):
        return getattr(x.at[at], method)(updates, mode="drop")

    target, updates = whole_numbers((bins,), (20_001,), dtype=dtype)
    at = random(20_001, np.int32) % (bins + 3)
    Dump(scatter, target, at, updates).assert_kernels("scatter merged")
    assert_matches_cpu(scatter, target, at, updates, rtol=0, atol=0)


@on_a_phone
def test_merged_assignments_keep_one_of_each_positions_updates():
    def assign(at, updates):
        return jnp.full(7, -1, np.int16).at[at].set(updates)

    updates = np.arange(9000, dtype=np.int16)
    at = (updates % 6).astype(np.int32)
    assert "scatter merged" in Dump(assign, at, updates).kernels[-1]
    result = run_on("vulkan", assign, at, updates)
    assert_close(result[:6] % 6, np.arange(6, dtype=np.int16))
    assert result[6] == -1
