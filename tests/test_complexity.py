"""Operations whose plain form does far more work than they need: right answers, and work near the least."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import (
    assert_close,
    assert_matches_cpu,
    compile_for,
    driver,
    parent_only,
    random,
    run_on,
    run_tests,
)

EXACT = {"rtol": 0, "atol": 0}


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    values = random(shape, np.int32, seed) % 7 - 3
    if jnp.issubdtype(dtype, jnp.complexfloating):
        values = values + 1j * (random(shape, np.int32, seed + 100) % 5 - 2)
    return values.astype(dtype)


def flops(function, *arguments):
    return compile_for("vulkan", function, *arguments).cost_analysis()["flops"]


def ragged(contracting, batching, ragged_axis, group_axes):
    numbers = lax.RaggedDotDimensionNumbers((contracting, batching), [ragged_axis], group_axes)
    return lambda left, right, sizes: lax.ragged_dot_general(left, right, sizes, numbers)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_ragged_dot_and_its_gradients(dtype):
    def run(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, pull_back(jnp.sign(y + 1))

    x, w = whole(150, 12, dtype=dtype), whole(5, 12, 20, dtype=dtype)
    # Uneven, all in one group, with rows left over, with too few rows, and with the most tiles.
    for sizes in [
        [40, 0, 77, 1, 32],
        [0, 0, 150, 0, 0],
        [3, 9, 0, 20, 0],
        [90, 50, 50, 9, 9],
        [1, 1, 1, 1, 146],
    ]:
        assert_matches_cpu(run, x, w, np.int32(sizes), **EXACT)


@pytest.mark.parametrize(
    ("function", "left", "right", "sizes", "dtype"),
    [
        (lax.ragged_dot, (3, 8), (9, 8, 5), (9,), np.int32),
        (lax.ragged_dot, (19, 3), (4, 3, 5), (4,), np.complex64),
        (ragged(([3], [3]), ([1], [0]), 2, [2]), (2, 3, 17, 4, 2), (3, 5, 4, 4), (3, 2, 4), np.float32),
        (ragged(([2], [2]), ([0], [1]), 1, [0]), (2, 17, 4), (3, 2, 4, 5), (3,), np.float32),
        (
            ragged(([1, 2, 3], [3, 0, 4]), ([0], [1]), 2, []),
            (2, 3, 17, 2, 5),
            (17, 2, 6, 3, 2),
            (2, 3, 4),
            np.float32,
        ),
        (ragged(([2], [1]), ([0], [0]), 0, []), (6, 3, 4), (6, 4, 5), (3,), np.float32),
    ],
)
def test_ragged_dot_in_every_mode(function, left, right, sizes, dtype):
    sizes = random(sizes, np.int32) % (2 if left[0] == 3 else 7)
    assert_matches_cpu(
        function, whole(*left, dtype=dtype), whole(*right, dtype=dtype, seed=1), sizes, **EXACT
    )


def test_an_infinity_stays_in_its_ragged_group():
    x, y, sizes = whole(40, 3), whole(40, 4, seed=1), np.int32([13, 14, 13])
    expected = (x[:13].T @ y[:13], x[27:].T @ y[27:])
    x[13], y[26] = np.inf, np.inf
    result = run_on("vulkan", ragged(([0], [0]), ([], []), 0, []), x, y, sizes)
    assert_close(result[::2], np.stack(expected), **EXACT)


def test_large_ragged_sums_take_turns():
    function, sizes = ragged(([0], [0]), ([], []), 0, []), np.int32([2, 0, 5])
    x, y = whole(7, 2500), whole(7, 2500, seed=1)
    assert "repeat" in Dump(function, x, y, sizes).plan
    assert_matches_cpu(function, x, y, sizes, **EXACT)


def test_ragged_dot_costs_about_one_expert_a_row():
    def gradients(x, w, sizes):
        return jax.grad(lambda x, w: jnp.square(lax.ragged_dot(x, w, sizes)).sum(), (0, 1))(x, w)

    arguments, one_expert = (
        (whole(8192, 128), whole(32, 128, 128), np.zeros(32, np.int32)),
        2 * 8192 * 128 * 128,
    )
    assert flops(lax.ragged_dot, *arguments) < 1.5 * one_expert
    assert flops(gradients, *arguments) < 5 * one_expert


@pytest.mark.parametrize(
    ("method", "dtype", "places", "count", "row"),
    [
        ("add", np.float32, 13, 70_001, ()),
        ("subtract", np.float32, 900, 40_001, (8,)),
        ("max", np.int8, 5, 30_000, (3,)),
        ("add", np.int64, 13, 70_001, ()),
        ("min", np.float64, 50_000, 40_001, ()),
        ("add", np.float64, 3000, 2001, (6,)),
        ("add", np.complex64, 3000, 2001, ()),
        ("multiply", np.complex64, 2, 40_001, ()),
        ("multiply", np.complex128, 700, 2001, (3,)),
    ],
)
def test_colliding_scatters(method, dtype, places, count, row):
    def run(x, at, updates):
        return getattr(x.at[at], method)(updates, mode="drop")

    x, updates = whole(places, *row, dtype=dtype), whole(count, *row, dtype=dtype, seed=1)
    if method == "multiply":
        updates = np.array([1, 1j, -1, -1j], dtype)[random(updates.shape, np.int32) % 4]
    at = random(count, np.int32) % (places + 1)
    with jax.enable_x64():
        assert_matches_cpu(run, x, at, updates, **EXACT)
        dump = Dump(run, x, at, updates)
    if (method, dtype) == ("add", np.complex64):
        assert sum(kernel.startswith("scatter") for kernel in dump.kernels) == 2, dump.kernels
    elif not dump.is_gpu_family or method == "multiply":
        # Too many rows for one thread take turns, in a loop that may be one kernel.
        path = "by segments" if dump.is_gpu_family else "by columns"
        assert any(path in kernel or "persistent" in kernel for kernel in dump.kernels), dump.kernels
    assert flops(run, x, at, updates) < 300 * updates.size


def test_wide_assignments_keep_one_whole_row():
    def assign(at, updates):
        return jnp.zeros((7, 2), np.complex64).at[at].set(updates, mode="drop")

    at, numbers = np.arange(9000, dtype=np.int32) % 8, np.arange(9000)
    updates = np.stack([numbers * (1 + 1j)] * 2, 1).astype(np.complex64)
    result = run_on("vulkan", assign, at, updates)
    assert (result.real == result.imag).all() and (result.real % 8 == np.arange(7)[:, None]).all()
    assert not any("merge" in kernel for kernel in Dump(assign, at, updates).kernels)


@pytest.mark.parametrize(
    ("shape", "window", "strides", "padding", "dilations"),
    [
        ((3001,), (500,), (1,), [(499, 0)], {}),
        ((1500, 8), (200, 1), (3, 1), [(7, 90), (0, 0)], {"window_dilation": (2, 1)}),
        ((2, 90, 70), (1, 41, 5), (1, 1, 1), "SAME", {}),
        ((2, 128, 96, 4), (1, 32, 24, 1), (1, 32, 24, 1), "VALID", {}),
        ((2, 33, 35, 4), (1, 3, 5, 1), (1, 2, 3, 1), "SAME", {}),
    ],
)
def test_window_sums_and_their_gradients(shape, window, strides, padding, dilations):
    def run(x):
        y, pull_back = jax.vjp(
            lambda x: lax.reduce_window(x, 0.0, lax.add, window, strides, padding, **dilations), x
        )
        return y, pull_back(jnp.sign(y))

    x = whole(*shape)
    assert_matches_cpu(run, x, **EXACT)
    assert flops(run, x) < 70 * x.size


def test_long_windows_of_other_combiners():
    def run(x):
        def compose(f, g):
            return f[0] * g[0], f[1] * g[0] + g[1]

        def highest(x):
            return lax.reduce_window(x, -np.inf, lax.max, (300,), (1,), "SAME")

        lines = (x.astype(np.int32) | 1, x.astype(np.int32))
        composed = lax.reduce_window(lines, (np.int32(1), np.int32(0)), compose, (300,), (1,), "SAME")
        return composed, highest(x), jax.grad(lambda x: highest(x).sum())(x)

    x = np.random.default_rng(0).permutation(2000).astype(np.float32)
    assert_matches_cpu(run, x, **EXACT)
    assert flops(run, x) < 150 * x.size


@pytest.mark.parametrize(("taps", "dilation", "low"), [(3, 2, 1), (8, 4, 5), (2, 3, -1), (5, 3, 4)])
def test_depthwise_transposed_convolution(taps, dilation, low):
    def run(x, kernel):
        padding, layout = [(low, 2), (0, taps)], ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (1, 1), padding, (dilation,) * 2, None, layout, 4)

    x, kernel = whole(2, 9, 7, 4), whole(taps, taps, 1, 8) + 4
    x[0, 4, 3, 1] = np.inf
    assert_matches_cpu(run, x, kernel, **EXACT)
    assert flops(run, x, kernel) <= 3 * (-(-taps // dilation)) ** 2 * jax.eval_shape(run, x, kernel).size


@pytest.mark.parametrize(
    "part",
    [
        lambda x, at, i: x[i],
        lambda x, at, i: x.T[:, i : i + 3],
        lambda x, at, i: x[i % 5, i // 5],
        lambda x, at, i: x[i :: len(x) // 2],
        lambda x, at, i: x[at[i]],
        lambda x, at, i: x[at[i : i + 2]],
    ],
)
def test_gradient_of_unrolled_indexing(part):
    gradient = jax.grad(lambda x, at: sum(jnp.square(part(x, at, i)).sum() for i in range(len(at) - 1)))
    few, many = ((whole(2 * count + 5, 32), random(count + 1, np.int32) % 9) for count in (16, 48))
    assert_matches_cpu(gradient, *few, **EXACT)
    assert flops(gradient, *many) < 4 * flops(gradient, *few)


def test_gradient_of_indexing_in_a_loop():
    gradient = jax.grad(
        lambda x: lax.fori_loop(0, len(x), lambda i, total: total + jnp.square(x[i]).sum(), 0.0)
    )
    x = whole(40, 20_000)
    assert_matches_cpu(gradient, x, **EXACT)
    assert flops(gradient, x) < 20 * x.size


def test_a_binary_search_is_one_kernel():
    edges, x = np.sort(random(200)), random(20_000, seed=1)
    assert_matches_cpu(jnp.searchsorted, edges, x)
    Dump(jnp.searchsorted, edges, x).assert_kernels("map")


@parent_only
@pytest.mark.parametrize("settings", [{"VKPJRT_PROFILE": "h100"}, {"VKPJRT_SCHEDULE": "cpu"}])
def test_scatters_on_other_targets(settings):
    mesa22 = driver("mesa22") if "VKPJRT_SCHEDULE" in settings else {}
    run_tests(__file__, "-k", "colliding or wide_assignments", **settings, **mesa22)
