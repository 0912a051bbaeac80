"""A product's `precision` and `algorithm`, and the setting `f32_products`."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import DotAlgorithmPreset as Preset

from dumps import Dump
from helpers import assert_close, driver, parent_only, random, run_on, run_tests

A, B = random((64, 96)), random((96, 48), seed=1)
with_the_setting = pytest.mark.skipif(
    os.environ.get("VKPJRT_F32_PRODUCTS") != "f16", reason="test_under_the_setting runs it"
)


def multiply(precision, a=A, b=B):
    return run_on("vulkan", functools.partial(jnp.dot, precision=precision), a, b)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def error(found, a=A, b=B):
    """The largest, as a share of the sum of the terms' sizes."""
    return (np.abs(found - exact(a, b)) / exact(np.abs(a), np.abs(b))).max()


def tf32(x):
    return run_on("cpu", lambda x: jax.lax.reduce_precision(x, 8, 10), x)


@pytest.mark.parametrize(
    ("preset", "rounded"),
    [
        (Preset.BF16_BF16_F32, lambda x: x.astype(jnp.bfloat16)),
        (Preset.F16_F16_F32, lambda x: x.astype(np.float16)),
        (Preset.TF32_TF32_F32, tf32),
    ],
)
def test_an_algorithm_rounds_the_operands(preset, rounded):
    found = multiply(preset)
    assert error(found, rounded(A), rounded(B)) < 2**-21 and error(found) > 2**-16


def test_a_narrow_accumulation_type_rounds_the_total():
    found = multiply(Preset.BF16_BF16_BF16)
    assert np.array_equal(found, found.astype(jnp.bfloat16).astype(np.float32)) and error(found) < 2**-7


@pytest.mark.parametrize(
    ("preset", "products", "bound"),
    [
        (Preset.BF16_BF16_F32_X3, 3, 2**-16),
        (Preset.BF16_BF16_F32_X6, 6, 2**-21),
        (Preset.BF16_BF16_F32_X9, 9, 2**-21),
        (Preset.TF32_TF32_F32_X3, 1, 2**-21),
    ],
)
def test_components_bring_back_the_precision(preset, products, bound):
    kernels = Dump(functools.partial(jnp.dot, precision=preset), A, B).kernels
    assert sum(kernel.startswith("gem") for kernel in kernels) == products
    assert error(multiply(preset)) < bound


def test_components_keep_infinity_and_nan():
    a = A.copy()
    a[0, 0], a[1, 1] = np.inf, np.nan
    assert_close(multiply(Preset.BF16_BF16_F32_X3, a)[:2], (a @ B)[:2])


@parent_only
def test_under_the_setting():
    variables = {"VKPJRT_F32_PRODUCTS": "f16", "VKPJRT_SCHEDULE": "gpu", "VKPJRT_PROFILE": None}
    run_tests(__file__, "-k", "setting or stated", **variables, **driver("mesa26"))


@with_the_setting
def test_the_setting_rounds_for_the_matrix_units():
    assert any(kernel.startswith("gemm cooperative") for kernel in Dump(jnp.dot, A, B).kernels)
    found = multiply(None)
    assert error(found, A.astype(np.float16), B.astype(np.float16)) < 2**-21 and error(found) > 2**-16
    assert error(multiply(None, A[:1]), A[:1]) < 2**-21


@pytest.mark.parametrize("precision", ["high", "highest", Preset.F32_F32_F32])
def test_a_stated_precision_is_kept(precision):
    # The same product of default precision comes first, so that a cache would mix them up if it could.
    multiply(None)
    assert error(multiply(precision)) < 2**-21
