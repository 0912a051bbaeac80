"""Elementwise operations on complex numbers, against NumPy's in a wider type."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from helpers import assert_matches_cpu, random, run_on
from operations import run_operation

pytestmark = pytest.mark.usefixtures("x64")

CHLO = ["sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
STABLEHLO = {"abs": "abs", "sqrt": "sqrt", "exp": "exponential", "log": "log", "sin": "sine", "cos": "cosine"}
STABLEHLO |= {"tan": "tan", "tanh": "tanh"}


def run(name, z):
    """Takes NumPy's name for the function."""
    operation = f"chlo.{name}" if name in CHLO else f"stablehlo.{STABLEHLO[name]}"
    return run_operation(operation, z, like=[z.real if name == "abs" else z])[0]


def grid(values, dtype):
    """Every pair of the values and their negatives, with the signs of zeros kept."""
    values = np.concatenate([values, np.negative(values)])
    points = np.empty((len(values), len(values)), dtype)
    points.real, points.imag = np.meshgrid(values, values)
    return points.ravel()


def assert_accurate(actual, exact, epsilons=8):
    """The error is small beside the result's magnitude, wherever that is a normal number."""
    limits = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        error = abs(actual - exact) / np.maximum(abs(exact), limits.tiny / limits.eps)
        checked = abs(exact) < limits.max
    assert checked.mean() > 0.5
    np.testing.assert_array_less(error[checked], epsilons * limits.eps)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", [*STABLEHLO, *CHLO])
def test_whole_range_and_both_sides_of_each_cut(name, dtype):
    huge = float(np.finfo(dtype).max) ** 0.95
    values = [0, 1 / huge, 1e-10, 1e-3, 0.6, 0.8, 0.999, 1, 1.001, 1.5, 3, 25, 88.9, 1e10, huge]
    z = np.concatenate([grid(values, dtype), random(200, dtype)])
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(z.astype(np.clongdouble))
    assert_accurate(run(name, z), exact)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_near_zero_and_near_the_unit_circle(dtype):
    z = random(100, dtype) * dtype(1e-7)
    wide = z.astype(np.clongdouble)
    assert_accurate(run_operation("stablehlo.exponential_minus_one", z), wide + wide**2 / 2 + wide**3 / 6)
    assert_accurate(run_operation("stablehlo.log_plus_one", z), wide - wide**2 / 2 + wide**3 / 3)
    circle = np.exp(1j * np.linspace(0.1, 6, 100)).astype(dtype)
    np.testing.assert_allclose(run("log", circle).real, np.log(circle).real, rtol=1e-4)


@pytest.mark.parametrize("name", ["abs", "sqrt", "log", "asin", "acosh", "atanh"])
def test_infinities(name):
    z = grid([0, 1, 2, np.inf], np.complex64)
    with np.errstate(all="ignore"):
        actual, expected = run(name, z), getattr(np, name)(z)
    np.testing.assert_allclose(actual.view(np.float32), expected.view(np.float32), rtol=1e-6)


def test_the_smallest_and_the_infinite():
    tiny = np.finfo(np.float32).tiny
    z = np.array([complex(tiny, 2), complex(-tiny, 1e30)], np.complex64)
    np.testing.assert_allclose(run("tanh", z).real, np.tanh(z.astype(complex)).real, rtol=1e-6)
    z = np.array([complex(30, np.inf), complex(np.inf, np.inf)], np.complex64)
    np.testing.assert_array_equal(run("tanh", z).view(np.float32), [np.nan, np.nan, 1, 0])
    z = np.array([complex(-np.inf, np.inf), complex(-np.inf, 1)], np.complex64)
    actual = run_operation("stablehlo.exponential_minus_one", z)
    np.testing.assert_array_equal(actual.view(np.float32), [np.nan, np.nan, -1, 0])


def test_cube_root_and_atan2():
    z, real = random(50, np.complex64), random(50, seed=1)
    assert_accurate(run_operation("stablehlo.cbrt", z), z.astype(complex) ** (1 / 3))
    angles = run_operation("stablehlo.atan2", z.real + 0j, real + 0j)
    np.testing.assert_allclose(angles, np.arctan2(z.real, real), atol=1e-6)


def test_division_at_the_ends_of_the_range():
    above = np.array([3e30 + 4e30j, 3e-30j, 1 + 1j, 1 + 1j, complex(np.inf, np.inf)], np.complex64)
    below = np.array([4e30 - 3e30j, 1e-30j, 0, complex(np.inf, -np.inf), 2], np.complex64)
    expected = [0, 1, 3, 0, np.inf, np.inf, 0, 0, np.inf, np.inf]
    np.testing.assert_allclose(run_on("vulkan", lax.div, above, below).view(np.float32), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_other_operations(dtype):
    def compute(a, b):
        unary = [
            f(a)
            for f in (
                lax.sign,
                lax.rsqrt,
                lax.logistic,
                lax.square,
                lax.conj,
                lax.expm1,
                lax.log1p,
                jnp.exp2,
                jnp.log2,
            )
        ]
        binary = [f(a, b) for f in (lax.mul, lax.div, lax.pow, lax.max, lax.min, lax.eq, lax.ne, jnp.dot)]
        return unary, binary, a.astype(bool), jnp.where(a.real > 0, a, b), a.sum(), a[:9].prod()

    a, b = random(50, dtype), random(50, dtype, seed=1)
    b[:3] = a[0], a[1].conj(), 0
    assert_matches_cpu(compute, a, b[::-1] * 0.5 + 0.1)
    assert_matches_cpu(lambda a, b: (lax.max(a, b), a == b, lax.pow(b, abs(a) + 0j)), a, b)
