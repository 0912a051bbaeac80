"""The device's own f16 conversion and integer dot products: that they are taken, and change no result."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_on, run_tests


@parent_only
@pytest.mark.parametrize(
    ("name", "variables"),
    [("mesa26", {"VKPJRT_SCHEDULE": "gpu", "VKPJRT_MATRIX_UNITS": "false"}), ("mesa22", {})],
)
def test_elsewhere(name, variables):
    run_tests(__file__, **variables, **driver(name))


def assert_same_but_for_nan_payloads(found, expected):
    is_nan = np.isnan(expected.astype(np.float32))
    assert np.array_equal(np.isnan(found.astype(np.float32)), is_nan)
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def test_every_tie_rounds_to_the_even_f16():
    def narrow(x):
        return x.astype(np.float16), x.astype(np.float16).astype(np.float32)

    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (values + np.append(values[1:], np.float32(65536))) / 2
    special = np.float32([1e-30, 3e38, np.inf, np.nan])
    x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), special])
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        for found, expected in zip(run_on("vulkan", narrow, x), narrow(x), strict=True):
            assert_same_but_for_nan_payloads(found, expected)
    dump = Dump(narrow, x)
    widens = dump.capabilities["preserves_subnormals16"] or (
        dump.capabilities["exact_division"] and dump.capabilities["subgroup_sizes"][:1] >= [8]
    )
    assert ("OpFConvert %half" in dump.disassembly(0)) == (widens and dump.capabilities["rounds_to_even16"])


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_each_fused_operation_rounds(dtype):
    def chain(a, b, c):
        return (a * b + c) * c - a

    operands = [random(20_000, np.uint16, seed).view(dtype) for seed in range(3)]
    if dtype == jnp.bfloat16:  # Its subnormals are the device's to flush.
        operands = [np.where(np.abs(x.astype(np.float32)) < 1e-9, dtype(0), x) for x in operands]
    with np.errstate(all="ignore"):
        assert_same_but_for_nan_payloads(run_on("vulkan", chain, *operands), chain(*operands))


@pytest.mark.parametrize(
    ("formula", "left", "right", "template"),
    [
        ("mk,nk->mn", (1, 1024), (200, 1024), "gemv"),
        ("mk,kn->mn", (3, 515), (515, 130), "gemv"),
        ("mk,kn->mn", (64, 256), (256, 96), "gemm shared-tile"),
        ("km,nk->mn", (301, 37), (45, 301), "gemm shared-tile"),
        ("mk,kn->mn", (32, 4100), (4100, 32), "gemm shared-tile .* split-K"),
    ],
)
def test_i8_products_take_integer_dot_products(formula, left, right, template):
    def product(a, b):
        return jnp.einsum(formula, a, b, preferred_element_type=np.int32)

    arguments = random(left, np.int8), random(right, np.int8, 1)
    dump = Dump(product, *arguments)
    if not dump.is_gpu_family or not dump.capabilities["integer_dot_product"]:
        pytest.skip("test_elsewhere runs it in the GPU family")
    if template != "gemv" and any("cooperative" in kernel for kernel in dump.kernels):
        pytest.skip("test_elsewhere runs it without matrix units")
    assert any(re.match(template, kernel) for kernel in dump.kernels), dump.kernels
    assert any("OpSDot" in dump.disassembly(kernel) for kernel in range(len(dump.spirv)))
    assert_matches_cpu(product, *arguments)
