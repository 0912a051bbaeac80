"""`top_k` and its approximate form: exact results, with equal keys in their first order."""

import numpy as np
import pytest
from jax import lax

from helpers import assert_matches_cpu, random, run_on

pytestmark = pytest.mark.usefixtures("x64")


def test_top_k_puts_the_first_of_equals_first():
    assert_matches_cpu(lambda x: lax.top_k(x, 40), random((3, 300)).round(1) + 0.0)
    assert_matches_cpu(lambda x: lax.top_k(x, 5), random((2, 100), np.int8))


@pytest.mark.parametrize(
    ("shape", "count", "dtype"),
    [
        ((50257,), 40, np.float32),
        ((3, 2, 4096), 1, np.float16),
        ((7, 3001), 300, np.int8),
        ((2000, 11), 2, np.float32),
        ((5, 4099), 9, np.float64),
    ],
)
def test_top_k_of_long_lines(shape, count, dtype):
    x = random(shape, dtype).round(1) + dtype(0)
    for line in (x, np.sort(x), np.zeros_like(x)):
        values, indices = run_on("vulkan", lambda x: lax.top_k(x, count), line)
        expected = np.argsort(-line.astype(np.float64), kind="stable")[..., :count]
        np.testing.assert_array_equal(indices, expected)
        np.testing.assert_array_equal(values, np.take_along_axis(line, expected, -1))


@pytest.mark.parametrize("length", [200, 9001])
def test_approximate_top_k_is_exact(length):
    x = random((length, 3))
    values, indices = run_on("vulkan", lambda x: lax.approx_min_k(x, 7, reduction_dimension=0), x)
    np.testing.assert_array_equal(indices, np.argsort(x, axis=0)[:7])
    np.testing.assert_array_equal(values, np.sort(x, axis=0)[:7])
