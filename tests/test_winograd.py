"""Winograd's convolution: who gets it, and how large its error is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, random, run_on

NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")


def convolution(padding="SAME", layout=NHWC, precision=None):
    return lambda x, w: lax.conv_general_dilated(
        x, w, (1, 1), padding, None, None, layout, precision=precision
    )


def transforms(function, *arguments):
    return sum("map columns" in kernel for kernel in Dump(function, *arguments).kernels)


@pytest.mark.parametrize(
    ("layout", "image", "kernel", "padding"),
    [
        (NHWC, (2, 37, 30, 128), (3, 3, 128, 132), "SAME"),
        (NCHW, (2, 161, 30, 33), (127, 161, 3, 3), [(0, 3), (-1, 2)]),
        (NHWC, (1, 31, 32, 256), (5, 5, 256, 224), "VALID"),
    ],
)
def test_error_is_within_the_documented_bound(layout, image, kernel, padding):
    function, x, w = convolution(padding, layout), random(image), random(kernel, seed=1)
    assert transforms(function, x, w) == 3
    with jax.enable_x64():
        exact = run_on("cpu", function, x.astype(np.float64), w.astype(np.float64))
    assert np.abs(run_on("vulkan", function, x, w) - exact).max() < 1e-5 * np.abs(exact).max()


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
