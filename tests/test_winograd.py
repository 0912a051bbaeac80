"""Winograd's convolution: who gets it, and how large its error is."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, parent_only, random, run_on, run_tests

NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")


# A GPU multiplies so much faster than it loads that only a larger convolution gains.
on_a_processor = pytest.mark.skipif(os.environ.get("VKPJRT_SCHEDULE") == "gpu", reason="too small for a GPU")
on_a_gpu = pytest.mark.skipif(os.environ.get("VKPJRT_SCHEDULE") != "gpu", reason="test_on_a_gpu runs it")


def convolution(padding="SAME", layout=NHWC, precision=None):
    return lambda x, w: lax.conv_general_dilated(
        x, w, (1, 1), padding, None, None, layout, precision=precision
    )


def transforms(function, *arguments):
    return sum("map columns" in kernel for kernel in Dump(function, *arguments).kernels)


@pytest.mark.parametrize(
    ("layout", "image", "kernel", "padding"),
    [
        pytest.param(NHWC, (2, 37, 30, 64), (3, 3, 64, 68), "SAME", marks=on_a_processor),
        pytest.param(NHWC, (1, 14, 14, 256), (3, 3, 256, 256), "SAME", marks=on_a_processor),
        pytest.param(NCHW, (2, 81, 30, 33), (63, 81, 3, 3), [(0, 3), (-1, 2)], marks=on_a_processor),
        pytest.param(NHWC, (1, 31, 32, 96), (4, 4, 96, 96), "VALID", marks=on_a_processor),
        pytest.param(NHWC, (1, 31, 32, 96), (5, 5, 96, 96), "VALID", marks=on_a_processor),
        pytest.param(NHWC, (1, 63, 64, 320), (3, 3, 320, 320), "SAME", marks=on_a_gpu),
    ],
)
def test_error_is_within_the_documented_bound(layout, image, kernel, padding):
    function, x, w = convolution(padding, layout), random(image), random(kernel, seed=1)
    assert transforms(function, x, w) == 3
    with jax.enable_x64():
        exact = run_on("cpu", function, x.astype(np.float64), w.astype(np.float64))
    assert np.abs(run_on("vulkan", function, x, w) - exact).max() < 1e-5 * np.abs(exact).max()


@on_a_processor
def test_a_loop_keeps_it_when_other_work_is_hoisted():
    def repeated(x, w, bias):
        return lax.fori_loop(0, 10, lambda _, x: convolution()(x, w) + jnp.tanh(bias), x)

    x, w = random((2, 37, 30, 128)), random((3, 3, 128, 128))
    assert transforms(repeated, x, w, x) == 3


@on_a_processor
def test_the_gradient_reverses_the_kernel():
    def gradient(x, w):
        return jax.vjp(lambda x: convolution()(x, w), x)[1](x)[0]

    x, w = random((2, 37, 30, 128)), random((3, 3, 128, 128), seed=1) / 32
    assert transforms(gradient, x, w) == 3
    assert_matches_cpu(gradient, x, w, atol=5e-5)


@pytest.mark.parametrize(
    ("precision", "dtype", "features"),
    [("highest", np.float32, 128), (None, np.int32, 128), (None, jnp.bfloat16, 128), (None, np.float32, 8)],
)
def test_other_convolutions_stay_plain(precision, dtype, features):
    x, w = np.zeros((2, 37, 30, features), dtype), np.zeros((3, 3, features, 132), dtype)
    assert transforms(convolution(precision=precision), x, w) == 0


@parent_only
def test_on_a_gpu():
    run_tests(__file__, "-k", "documented", VKPJRT_SCHEDULE="gpu")
