"""Fourier transforms against NumPy's, over every kind of length."""

import jax.numpy as jnp
import numpy as np
import pytest

from helpers import random, run_on

pytestmark = pytest.mark.usefixtures("x64")


def check(name, x, **options):
    actual = run_on("vulkan", lambda x: getattr(jnp.fft, name)(x, **options), x)
    exact = getattr(np.fft, name)(x.astype(np.result_type(x, np.longdouble)), **options)
    assert actual.shape == exact.shape
    assert abs(actual - exact).max() <= 8 * np.finfo(x.dtype).eps * abs(exact).max()


# One stage, a prime stage, mixed radices, Bluestein, and both with roots that are not all in a table.
@pytest.mark.parametrize("length", [1, 2, 15, 61, 360, 1024, 67, 2 * 1009, 3 * 2**14, 10007])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_lengths(length, dtype):
    check("fft", random((2, length), dtype))


@pytest.mark.parametrize("shape", [(1,), (2,), (9,), (134,), (2**17,), (6, 7), (5, 18), (3, 67, 4)])
def test_kinds_and_dimensions(shape):
    axes = range(1, len(shape) + 1)
    check("ifftn", random((2, *shape), np.complex64), axes=axes)
    check("rfftn", random((2, *shape)), axes=axes)
    check("irfftn", random((2, *shape[:-1], shape[-1] // 2 + 1), np.complex64), s=shape, axes=axes)


def test_an_empty_batch():
    assert run_on("vulkan", jnp.fft.rfft, np.zeros((0, 8), np.float32)).shape == (0, 5)
