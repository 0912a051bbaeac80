"""Factorisations and solves, checked by their residuals at the element type's precision."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from jax.scipy import linalg as jax_linalg

from dumps import Dump
from helpers import assert_matches_cpu, driver, parent_only, random, run_on, run_tests, slow
from operations import run_operation

pytestmark = pytest.mark.usefixtures("x64")

# A size of 103 is worked on in panels or halves, and does not divide into them evenly.
SQUARE = [(np.float32, 1), (np.float32, 103), (np.float64, 12), (np.complex64, 7), (np.complex128, 103)]
OBLONG = [
    (np.float32, (1, 1)),
    (np.float32, (103, 110)),
    (np.float64, (70, 9)),
    (np.complex64, (5, 8)),
    (np.complex128, (107, 103)),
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


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(np.float32, (4, 3)), (np.float32, (30, 41)), (np.complex128, (9, 6)), (np.float64, (8200, 3))],
)
def test_pivoted_qr(dtype, shape):
    a = random(shape, dtype) * dtype(1e25)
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


def hard_matrices(size):
    """Symmetric ones, each with whether its elements decide its small eigenvalues to full precision."""
    generator = np.random.default_rng(0)
    turn = np.linalg.qr(generator.standard_normal((size, size)))[0]
    wide, scales = generator.standard_normal((size, 3 * size)), np.logspace(0, -3, size)
    well, shuffled = wide @ wide.T / size, generator.permutation(scales)
    neighbours = np.eye(size, k=1) + np.eye(size, k=-1)
    return {
        "rank 3": (wide[:, :3] @ wide[:, :3].T, False),
        "ones": (np.ones((size, size)), False),
        "decaying": (turn * np.logspace(0, -8, size) @ turn.T, False),
        "two clusters": (turn * np.where(np.arange(size) % 2, 1, -1) @ turn.T, True),
        "Wilkinson's": (np.diag(abs(np.arange(size) - size // 2)) + neighbours, False),
        "diagonal": (np.diag(shuffled**4), True),
        "graded": (scales[:, None] * well * scales, True),
        "graded in no order": (1e30 * shuffled[:, None] * well * shuffled, True),
        "tiny": (1e-30 * well, True),
    }


def assert_values(actual, expected, are_decided, name):
    scale = abs(expected) if are_decided else abs(expected).max()
    assert (abs(actual - expected) <= 16 * np.finfo(np.float32).eps * scale).all(), name


@pytest.mark.parametrize("size", [13, 41])
def test_eigh_of_hard_matrices(size):
    for name, (matrix, is_decided) in hard_matrices(size).items():
        a = matrix.astype(np.float32)
        w, v = run_on("vulkan", jnp.linalg.eigh, a)
        assert_values(w, np.linalg.eigvalsh(a.astype(np.float64)), is_decided, name)
        assert_orthonormal(v)
        assert_near(v * w @ v.T, a)


@pytest.mark.parametrize("size", [13, 41])
def test_svd_of_hard_matrices(size):
    cases = hard_matrices(size)
    scaled = cases["two clusters"][0] * np.random.default_rng(0).permutation(np.logspace(0, -6, size))
    for name, (matrix, is_decided) in (cases | {"columns": (scaled, True), "rows": (scaled.T, True)}).items():
        a = matrix.astype(np.float32)
        u, s, vh = run_on("vulkan", jnp.linalg.svd, a)
        assert_values(s, np.linalg.svd(a.astype(np.float64), compute_uv=False), is_decided, name)
        assert_orthonormal(u)
        assert_orthonormal(vh)
        assert_near(u * s @ vh, a)


def test_complex_matrices_too_large_for_one_jacobi_kernel():
    """The graded one takes every step that follows the reduction."""
    a, scales = random((2, 35, 35), np.complex64), np.logspace(0, -4, 35, dtype=np.float32)
    a = a + adjoint(a)
    a[1] *= scales[:, None] * scales
    (w, v), (u, s, vh) = run_on("vulkan", lambda a: (jnp.linalg.eigh(a), jnp.linalg.svd(a)), a)
    for vectors in (v, u, vh):
        assert_orthonormal(vectors)
    assert_near(v * w[:, None] @ adjoint(v), a)
    assert_near(u * s[:, None] @ vh, a)


def test_eigh_too_large_for_one_reduction_kernel():
    a = random((390, 390))
    w, v = run_on("vulkan", jnp.linalg.eigh, a + a.T)
    assert_orthonormal(v)
    assert_near(v * w @ v.T, a + a.T)


@pytest.mark.parametrize("shape", [(170, 165), (8200, 34)], ids=["two blocks", "too tall for a workgroup"])
def test_lu_and_qr_of_large_matrices(shape):
    a = random(shape)
    (factors, pivots, order), (q, r) = run_on("vulkan", lambda a: (lax.linalg.lu(a), jnp.linalg.qr(a)), a)
    lower, upper = np.tril(factors, -1) + np.eye(*shape, dtype=np.float32), np.triu(factors[: shape[1]])
    assert_near(lower @ upper, a[order])
    np.testing.assert_array_equal(pivots, scipy.linalg.lu_factor(a)[1])
    assert_orthonormal(q)
    assert_near(q @ r, a)


@pytest.mark.parametrize(("batch", "size"), [(70, 3), (70, 6), (20, 12), (3, 40)])
def test_batches_take_one_kernel_for_each_step(batch, size):
    def compute(a, b):
        factor = lax.linalg.cholesky(a, symmetrize_input=False)
        return jnp.linalg.solve(b, a), factor, lax.linalg.qr(b)[1]

    b = random((batch, size, size))
    a = b @ adjoint(b) + np.eye(size, dtype=np.float32)
    x, factor, r = run_on("vulkan", compute, a, b)
    assert abs(b @ x - a).max() <= 4 * np.finfo(np.float32).eps * (abs(b) @ abs(x)).max()
    assert_near(factor @ adjoint(factor), a)
    assert_near(adjoint(r) @ r, adjoint(b) @ b)
    names = [kernel.split()[0] for kernel in Dump(compute, a, b).kernels]
    assert [names.count(name) for name in ("lu", "triangular-solve", "cholesky", "qr")] == [1, 2, 1, 1]


@pytest.mark.parametrize("size", [3, 12])
def test_factorisations_inside_a_loop(size):
    def step(a, _):
        values, vectors = jnp.linalg.eigh(a)
        root = jnp.linalg.cholesky(vectors * values @ vectors.T)
        return jnp.linalg.solve(a, root @ root.T) + abs(jnp.linalg.qr(a, "r")[0, 0]) ** -1 * a, None

    def compute(a):
        return lax.scan(step, a, length=5)[0]

    a = random((size, size))
    a = a @ a.T / size + np.eye(size, dtype=np.float32)
    assert_matches_cpu(compute, a)
    assert "persistent kernel" in Dump(compute, a).plan


@parent_only
@pytest.mark.parametrize(
    ("name", "schedule"), [("mesa26", "gpu"), ("mesa22", "cpu"), slow("swiftshader", "cpu")]
)
def test_elsewhere(name, schedule):
    chosen = "batches_take and 40 or eigh_of_hard and 13 or pivoted_qr and shape1"
    chosen += " or eigh_of_hard and 41" if schedule == "gpu" else ""
    run_tests(__file__, "-k", chosen, VKPJRT_SCHEDULE=schedule, **driver(name))


@parent_only
def test_with_few_registers_and_no_shuffles():
    chosen = "batches_take and 40 or eigh_of_hard and 41"
    run_tests(__file__, "-k", chosen, VKPJRT_PROFILE="mali-g610", VKPJRT_SCHEDULE="auto")


def test_the_largest_kernels_stay_within_the_loop_limit_of_mesa_22(monkeypatch):
    def compute(panel, wide, square, small, side):
        factors = [(lax.linalg.lu(a), lax.linalg.qr(a, full_matrices=False)) for a in (panel, wide)]
        pivoted = jax_linalg.qr(small[:256, :256], mode="r", pivoting=True)
        return factors, pivoted, jnp.linalg.eigh(small), jax_linalg.solve_triangular(square, side)

    monkeypatch.setenv("VKPJRT_PROFILE", "lavapipe22")
    shapes = [(8192, 32), (32, 8192), (1024, 1024), (384, 384), (1024, 31)]
    kernels = Dump(compute, *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)).kernels
    assert {"lu", "qr", "pivoted-qr", "tridiagonal", "secular", "jacobi"} <= {it.split()[0] for it in kernels}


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
