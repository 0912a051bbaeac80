"""CHLO's functions of real numbers, measured against mpmath in units of the last place."""

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax import lax

from helpers import assert_close, random, run_on
from operations import run_operation

pytestmark = pytest.mark.usefixtures("x64")


def spread(low, high):
    """Points that are even in value, and points that are even in exponent."""
    generator = np.random.default_rng(0)
    even = generator.uniform(low, min(high, 30), 300)
    return np.concatenate([even, np.exp(generator.uniform(np.log(max(low, 1e-30)), np.log(high), 150))])


def signed(high):
    return spread(0, high) * np.resize([1, -1], 450)


def scaled_bessel(x):
    return mpmath.besseli(1, x) * mpmath.exp(-abs(x))


NEAR_ONE = np.concatenate([signed(1), 1 - np.logspace(-16, -1, 100)])
# The reference and the points.
FUNCTIONS = {
    "acos": (mpmath.acos, NEAR_ONE),
    "acosh": (mpmath.acosh, np.concatenate([spread(1, 1e38), 1 + spread(0, 1)])),
    "asin": (mpmath.asin, NEAR_ONE),
    "asinh": (mpmath.asinh, signed(1e38)),
    "atan": (mpmath.atan, signed(1e38)),
    "atanh": (mpmath.atanh, NEAR_ONE),
    "cosh": (mpmath.cosh, np.concatenate([signed(89), [89.4, 710.4]])),
    "sinh": (mpmath.sinh, np.concatenate([signed(89), [89.4, -710.4]])),
    "erf": (mpmath.erf, np.concatenate([signed(6), signed(1e38)])),
    "erfc": (mpmath.erfc, np.concatenate([signed(9), signed(26)])),
    "erf_inv": (mpmath.erfinv, NEAR_ONE),
    "lgamma": (mpmath.loggamma, np.concatenate([spread(0, 3), spread(0, 1e35)])),
    "digamma": (mpmath.digamma, np.concatenate([spread(0, 3), spread(0, 1e35)])),
    "bessel_i1e": (scaled_bessel, signed(1e30)),
}


def worst_error(name, reference, dtype, *points):
    points = [np.asarray(column, dtype) for column in points]
    actual = run_operation(f"chlo.{name}", *points)
    with mpmath.workdps(120):
        exact = [reference(*map(mpmath.mpf, map(float, row))) for row in zip(*points, strict=True)]
        limits = np.finfo(dtype)
        normal = [
            (got, want)
            for got, want in zip(actual, exact, strict=True)
            if float(limits.tiny) < abs(want) < float(limits.max)
        ]
        assert len(normal) > len(exact) / 2
        return np.max(
            [float(abs(float(got) - want) / float(np.spacing(dtype(abs(want))))) for got, want in normal]
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(name, dtype):
    reference, points = FUNCTIONS[name]
    assert worst_error(name, reference, dtype, points) <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeta_and_polygamma(dtype):
    s, q = np.meshgrid([1.01, 1.5, 2, 3, 7.25, 20], [0.125, 1, 2.5, 30, 1e4])
    assert worst_error("zeta", mpmath.zeta, dtype, s.flat, q.flat) <= 8
    order, x = np.meshgrid([1, 2, 3, 6], [-20.25, -3.75, -0.25, 0.125, 1, 50])
    assert worst_error("polygamma", lambda n, x: mpmath.psi(int(n), x), dtype, order.flat, x.flat) <= 8


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_special_values_and_negative_arguments(dtype):
    points = np.array([0, -0.0, 1, -1, 2, -2, -0.3, -1.5, -4.25, -11.5, np.inf, -np.inf, np.nan], dtype)
    expected = run_on("cpu", lambda x: {name: getattr(lax, name)(x) for name in FUNCTIONS}, points)
    # As in SciPy and newer XLA; older XLA gives NaN at zero.
    expected["digamma"] = np.concatenate([np.array([-np.inf, np.inf], dtype), expected["digamma"][2:]])
    for name in FUNCTIONS:
        assert_close(run_operation(f"chlo.{name}", points), expected[name])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_next_after(dtype):
    limits = np.finfo(dtype)
    values = np.array(
        [0, -0.0, 1, -1, limits.max, limits.tiny, limits.smallest_subnormal, -np.inf, np.nan], dtype
    )
    start, goal = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            run_operation("chlo.next_after", start, goal), np.nextafter(start, goal)
        )


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_multiply_high(dtype):
    a, b = random(100, dtype), random(100, dtype, seed=1)
    expected = [x * y >> 8 * a.itemsize for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert run_on("vulkan", lax.mulhi, a, b).tolist() == expected
