"""Factorisations and solves, checked by their residuals at the element type's precision."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from jax.scipy import linalg as jax_linalg

from helpers import assert_matches_cpu, random, run_on
from operations import run_operation

pytestmark = pytest.mark.usefixtures("x64")

# A size over 96 is worked on in panels, and 101 does not divide into them evenly.
SQUARE = [(np.float32, 1), (np.float32, 101), (np.float64, 12), (np.complex64, 7), (np.complex128, 101)]
OBLONG = [
    (np.float32, (1, 1)),
    (np.float32, (101, 110)),
    (np.float64, (70, 9)),
    (np.complex64, (5, 8)),
    (np.complex128, (107, 101)),
]


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def assert_near(actual, expected):
    """Within a few rounding errors of the largest element, with room to grow with the size."""
    bound = 8 * np.sqrt(max(actual.shape)) * np.finfo(actual.dtype).eps * abs(expected).max()
    np.testing.assert_allclose(
        actual, np.broadcast_to(expected, actual.shape), rtol=0, atol=bound, equal_nan=False
    )


def assert_orthonormal(q):
    assert_near(adjoint(q) @ q, np.eye(q.shape[-1]))


@pytest.mark.parametrize(("dtype", "size"), [*SQUARE, (np.complex64, 261)])
def test_cholesky_reads_one_triangle_and_fails_with_nan(dtype, size):
    a = random((2, size, size), dtype)
    a = a @ adjoint(a) + np.eye(size, dtype=dtype)
    a[1, size // 2, size // 2] = -1
    garbage = np.where(np.tri(size), a, np.nan)
    good, bad = run_on("vulkan", lambda a: lax.linalg.cholesky(a, symmetrize_input=False), garbage)
    assert_near(good @ adjoint(good), a[0])
    assert np.isnan(bad[np.tril_indices(size)]).all()


def test_cholesky_of_a_large_matrix_that_is_nearly_singular():
    """The kernel matrix of a Gaussian process, whose panels are far from well conditioned."""
    points = np.linspace(0, 3, 300)
    a = (np.exp(-((points[:, None] - points) ** 2)) + 1e-5 * np.eye(300)).astype(np.float32)
    factor = run_on("vulkan", jnp.linalg.cholesky, a).astype(np.float64)
    assert abs(factor @ factor.T - a).max() <= 8 * np.finfo(np.float32).eps


def test_cholesky_of_the_upper_triangle():
    a = random((5, 5), np.complex64)
    a = a @ adjoint(a)
    factor = run_operation("stablehlo.cholesky", np.triu(a), attributes="lower = false")
    assert_near(adjoint(factor) @ np.triu(factor), a)


@pytest.mark.parametrize(
    ("target", "shapes", "message"),
    [
        ("Eigh", [(2, 3)], "expected square matrices"),
        ("Qr", [(3,)], "expected matrices"),
        ("vkpjrt.svd", [(2, 2), (2, 2)], "expected one operand"),
        ("ProductOfElementaryHouseholderReflectors", [(3, 2), (3,)], "cannot hold 3 reflectors"),
        ("ProductOfElementaryHouseholderReflectors", [(4, 3, 2), (5, 2)], "is not a batch of"),
    ],
)
def test_bad_custom_calls(target, shapes, message):
    with pytest.raises(Exception, match=message):
        run_operation(
            "stablehlo.custom_call", *map(random, shapes), attributes=f'call_target_name = "{target}"'
        )


def test_triangular_solve_with_every_flag():
    names = ["left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"]
    choices = [dict(zip(names, flags, strict=True)) for flags in itertools.product([False, True], repeat=5)]
    a, b = (
        random((2, 4, 4), np.complex64) + np.eye(4, dtype=np.float32) * 4,
        random((2, 4, 4), np.complex64, 1),
    )
    assert_matches_cpu(lambda a, b: [lax.linalg.triangular_solve(a, b, **flags) for flags in choices], a, b)


@pytest.mark.parametrize(("dtype", "size"), SQUARE)
@pytest.mark.parametrize("columns", [1, 9, 260])
def test_solve(dtype, size, columns):
    a, b = random((2, size, size), dtype), random((2, size, columns), dtype, seed=1)
    x = run_on("vulkan", jnp.linalg.solve, a, b)
    assert abs(a @ x - b).max() <= 4 * np.finfo(dtype).eps * (abs(a) @ abs(x)).max()


@pytest.mark.parametrize(("dtype", "shape"), OBLONG)
def test_lu_picks_the_pivots_of_lapack(dtype, shape):
    a = random((2, *shape), dtype)
    a[1, :, 0] = 0
    tolerance = 2000 * np.finfo(dtype).eps
    assert_matches_cpu(lax.linalg.lu, a, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "shape"), OBLONG)
def test_qr(dtype, shape):
    a = random((2, *shape), dtype)
    a[1] = 1
    q, r = run_on("vulkan", lax.linalg.qr, a)
    assert_orthonormal(q)
    assert_near(q @ r, a)
    assert_near(r[0].diagonal(), scipy.linalg.qr(a[0])[1].diagonal())


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_pivoted_qr(dtype):
    a = random((9, 6), dtype) * dtype(1e25)
    q, r, order = run_on("vulkan", lambda a: jax_linalg.qr(a, mode="economic", pivoting=True), a)
    assert_near(q @ r, a[:, order])
    np.testing.assert_array_equal(order, scipy.linalg.qr(a, pivoting=True)[2])


@pytest.mark.parametrize(("dtype", "size"), [*SQUARE[:-1], (np.complex128, 30)])
def test_eigh(dtype, size):
    a = random((4, size, size), dtype)
    a = a + adjoint(a)
    a[1], a[2], a[3, 0, 0] = 1e-20, 0, np.nan
    upper = np.where(np.tri(size).T, a, np.nan)
    vectors, values = run_on(
        "vulkan", lambda a: lax.linalg.eigh(a, lower=False, symmetrize_input=False), upper
    )
    for v, w, matrix in zip(vectors[:3], values[:3], a[:3], strict=True):
        assert_orthonormal(v)
        assert_near(w, np.linalg.eigvalsh(matrix))
        assert_near(v * w @ adjoint(v), matrix)
    assert np.isnan(values[3]).all()


@pytest.mark.parametrize(("dtype", "shape"), [*OBLONG[:-1], (np.complex128, (21, 20))])
def test_svd(dtype, shape):
    a, rank = random((4, *shape), dtype), min(shape)
    a[1], a[2], a[3] = 1e20, 0, a[3] * np.logspace(0, -12, shape[1])
    for u, s, vh, matrix in zip(*run_on("vulkan", jnp.linalg.svd, a), a, strict=True):
        assert_orthonormal(u)
        assert_orthonormal(vh)
        assert_near(s, np.linalg.svd(matrix, compute_uv=False))
        assert_near(u[:, :rank] * s @ vh[:rank], matrix)


def test_what_is_built_on_svd():
    def compute(a):
        return jnp.linalg.svdvals(a), jnp.linalg.pinv(a), jnp.linalg.matrix_rank(a @ a.T)

    assert_matches_cpu(compute, random((6, 4), np.float64))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty(shape):
    functions = [jnp.linalg.cholesky, jnp.linalg.eigh, jnp.linalg.qr, jnp.linalg.svd, lax.linalg.lu]
    assert_matches_cpu(lambda a: [function(a) for function in functions], np.zeros(shape, np.float32))


def test_the_non_symmetric_problems_reach_the_host():
    functions = [jnp.linalg.eig, jax_linalg.schur, lax.linalg.hessenberg, lax.linalg.tridiagonal]
    assert_matches_cpu(lambda a: [function(a) for function in functions], random((5, 5)))
