"""Fourier transforms against NumPy's, over every kind of length."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_on, run_tests

pytestmark = pytest.mark.usefixtures("x64")


@parent_only
@pytest.mark.parametrize(
    ("name", "settings", "selection"),
    [
        ("mesa26", {"VKPJRT_PROFILE": "adreno740"}, "fuse or 1024 and strided or loop or 4096 and complex64"),
        ("mesa22", {"VKPJRT_SCHEDULE": "gpu"}, "loop"),
    ],
    ids=["adreno740", "mesa22"],
)
def test_on_other_targets(name, settings, selection):
    run_tests(__file__, "-k", selection, VKPJRT_GUARDS=1, **settings, **driver(name))


def check(name, x, **options):
    actual = run_on("vulkan", lambda x: getattr(jnp.fft, name)(x, **options), x)
    exact = getattr(np.fft, name)(x.astype(np.result_type(x, np.longdouble)), **options)
    assert actual.shape == exact.shape
    assert abs(actual - exact).max() <= 8 * np.finfo(x.dtype).eps * abs(exact).max()


# One butterfly, a prime one, mixed radices, Bluestein, and both of those in several passes.
@pytest.mark.parametrize("length", [1, 2, 15, 31, 360, 1024, 4096, 67, 2 * 1009, 3 * 2**14, 10007, 70001])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_lengths(length, dtype):
    check("fft", random((2, length), dtype))


@pytest.mark.parametrize("shape", [(1,), (2,), (9,), (134,), (2**18,), (6, 7), (5, 18), (3, 67, 4)])
def test_kinds_and_dimensions(shape):
    axes = range(1, len(shape) + 1)
    check("ifftn", random((2, *shape), np.complex64), axes=axes)
    check("rfftn", random((2, *shape)), axes=axes)
    check("irfftn", random((2, *shape[:-1], shape[-1] // 2 + 1), np.complex64), s=shape, axes=axes)


@pytest.mark.parametrize("length", [12, 45, 134, 1024, 2400])
def test_a_strided_axis(length):
    check("fft", random((2, length, 5), np.complex64), axis=1)
    check("rfft", random((length, 3)), axis=0)
    check("irfft", random((length // 2 + 1, 3), np.complex64), n=length, axis=0)


def windowed_power(x):
    spectrum = jnp.fft.rfft(x * x[0])
    return spectrum.real**2 + spectrum.imag**2


def filtered_image(x):
    return jnp.fft.irfft2(jnp.fft.rfft2(x) * x[:, :33]) + x


@pytest.mark.parametrize(
    ("function", "shape", "dtype", "passes"),
    [
        (lambda x: jnp.fft.ifft(x * x) * x, (37, 360), np.complex64, 1),
        (lambda x: jnp.fft.fft(x, axis=0), (256, 37), np.complex64, 1),
        (jnp.fft.fft, (3, 211), np.complex64, 1),
        (jnp.fft.fft, (900, 2 * 37), np.complex64, 1),
        (windowed_power, (37, 400), np.float32, 1),
        (filtered_image, (48, 64), np.float32, 4),
    ],
    ids=["products", "columns", "bluestein", "prime", "power", "image"],
)
def test_loads_and_stores_fuse(function, shape, dtype, passes):
    x = random(shape, dtype)
    Dump(function, x).assert_kernels(*["fft .* lines in shared memory"] * passes)
    actual, expected = (run_on(platform, function, x) for platform in ("vulkan", "cpu"))
    assert abs(actual - expected).max() <= 8 * np.finfo(dtype).eps * abs(expected).max()


def test_a_small_loop_of_transforms_is_one_kernel():
    def diffuse(x):
        return lax.fori_loop(
            0, 5, lambda _, x: jnp.fft.irfft(jnp.fft.rfft(x) * jnp.linspace(1, 0, 33, dtype="f4")), x
        )

    x = random((3, 64))
    assert Dump(diffuse, x).plan.count("persistent kernel") == 1
    assert_matches_cpu(diffuse, x)


def test_an_empty_batch():
    assert run_on("vulkan", jnp.fft.rfft, np.zeros((0, 8), np.float32)).shape == (0, 5)
