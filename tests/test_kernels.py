"""Each kernel template, at sizes that reach each of its schedules and edges, on every kind of target."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from dumps import Dump
from helpers import (
    assert_close,
    assert_matches_cpu,
    driver,
    parent_only,
    random,
    randoms,
    run_on,
    run_tests,
    slow,
    whole_numbers,
)


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("mk,kn->mn", (3, 5), (5, 2)),
        ("mk,kn->mn", (128, 64), (64, 256)),
        ("mk,kn->mn", (67, 131), (131, 75)),
        ("mk,nk->mn", (72, 100), (52, 100)),
        ("km,kn->mn", (96, 44), (96, 136)),
        ("mk,kn->nm", (40, 70), (70, 100)),
        ("mk,kn->mn", (16, 5000), (5000, 12)),
        ("bmk,bnk->bnm", (3, 40, 66), (3, 37, 66)),
        ("qhd,khd->hqk", (36, 3, 64), (44, 3, 64)),
        ("k,kn->n", (300,), (300, 260)),
        ("nk,k->n", (131, 260), (260,)),
        ("mk,nk->mn", (5, 257), (70, 257)),
        ("k,kn->n", (70_001,), (70_001, 5)),
        ("bmk,bkn->bmn", (3, 2, 19), (3, 19, 531)),
        ("km,kn->mn", (45, 771), (45, 3)),
        ("bnk,bk->bn", (3, 67, 133), (3, 133)),
    ],
)
def test_dot(equation, left, right):
    assert_matches_cpu(lambda a, b: jnp.einsum(equation, a, b), *whole_numbers(left, right), rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "result"), [(jnp.float16, jnp.float32), (jnp.int8, jnp.int32)])
@pytest.mark.parametrize(("equation", "shape"), [("mk,kn->mn", (80, 72)), ("mk,nk->mn", (75, 80))])
def test_dot_of_narrow_types(dtype, result, equation, shape):
    def product(a, b):
        return jnp.einsum(equation, a, b, preferred_element_type=result) + 1

    arguments = whole_numbers((70, 80), shape, dtype=dtype)
    assert_matches_cpu(product, *arguments, rtol=0, atol=0)
    dump = Dump(product, *arguments)
    if dump.is_gpu_family and dump.capabilities["matrix_units"]:
        dump.assert_kernels("gemm cooperative")
        assert "OpCooperativeMatrixMulAddKHR" in dump.disassembly(0)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.int8])
@pytest.mark.parametrize(("equation", "shape"), [("mk,kn->mn", (528, 1040)), ("mk,nk->mn", (130, 528))])
def test_dot_of_few_rows_with_narrow_weights(dtype, equation, shape):
    x, weights = whole_numbers((2, 528), shape)

    def product(x, weights):
        return jnp.einsum(equation, x, weights.astype(x.dtype))

    assert_matches_cpu(product, x, weights.astype(dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda y: y.transpose(0, 2, 1),
        lambda y: y.transpose(1, 2, 0),
        lambda y: y.reshape(3, 44, 5, 12).transpose(0, 2, 1, 3),
        lambda y: y[:, :41, :58],
        lambda y: y.transpose(2, 0, 1).reshape(60, 132)[:57, :129].T,
    ],
    ids=["turned", "batch last", "heads", "trimmed", "chain"],
)
def test_dot_is_stored_as_it_is_read(arrange, dtype):
    def layer(x, weights, bias, residual):
        product = jnp.matmul(x, weights, preferred_element_type=np.int32 if dtype == np.int8 else np.float32)
        return arrange(product + bias).astype(dtype) + residual

    shape = arrange(np.empty((3, 44, 60))).shape
    arguments = whole_numbers((3, 44, 36), (3, 36, 60), (60,), shape, dtype=dtype)
    assert_matches_cpu(layer, *arguments, rtol=0, atol=0)
    assert jax.jit(layer).lower(*arguments).compile().memory_analysis().temp_size_in_bytes == 0


def test_dot_of_wide_elements_with_odd_rows(x64):
    assert_matches_cpu(jnp.dot, random((67, 67), np.int64), random((67,), np.int64))


def test_dot_with_fused_scales_and_epilogue():
    def layer(x, weights, scales, bias):
        return x + jax.nn.relu(x @ (weights.astype(np.float32) * scales) + bias)

    x, scales, bias = whole_numbers((64, 96), (96,), (96,))
    assert_matches_cpu(layer, x, random((96, 96), np.int8), scales, bias, rtol=0, atol=0)


def test_infinity_does_not_leak_past_the_end_of_the_depth():
    left, right = whole_numbers((40, 301), (301, 40))
    left[3, -1] = np.inf
    assert_matches_cpu(jnp.matmul, left, abs(right) + 1, rtol=0, atol=0)


NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")


@pytest.mark.parametrize(
    ("image", "kernel", "options"),
    [
        ((2, 14, 15, 16), (3, 3, 16, 32), {"dimension_numbers": NHWC}),
        ((1, 33, 31, 3), (7, 7, 3, 20), {"dimension_numbers": NHWC, "window_strides": (2, 2)}),
        ((2, 12, 13, 14), (24, 12, 3, 2), {"dimension_numbers": NCHW, "rhs_dilation": (2, 1)}),
        (
            (1, 9, 9, 8),
            (3, 3, 8, 6),
            {"dimension_numbers": NHWC, "lhs_dilation": (2, 3), "padding": [(2, -1)] * 2},
        ),
        ((2, 10, 10, 24), (3, 3, 1, 24), {"dimension_numbers": NHWC, "feature_group_count": 24}),
        ((2, 10, 10, 24), (3, 3, 8, 48), {"dimension_numbers": NHWC, "feature_group_count": 3}),
        ((2, 9, 11, 13), (18, 1, 3, 3), {"dimension_numbers": NCHW, "feature_group_count": 9}),
        ((1, 22, 5, 5), (60, 11, 3, 2), {"dimension_numbers": NCHW, "feature_group_count": 2}),
        ((4, 6, 7, 7), (10, 6, 3, 3), {"dimension_numbers": NCHW, "batch_group_count": 2}),
    ],
)
def test_convolution(image, kernel, options):
    options = {"window_strides": (1, 1), "padding": "SAME"} | options
    convolve = jax.tree_util.Partial(lax.conv_general_dilated, **options)
    assert_matches_cpu(lambda x, k: convolve(x, k), *whole_numbers(image, kernel), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("image", "kernel", "numbers", "dilation", "padding", "groups"),
    [
        ((2, 9, 10, 16), (4, 4, 16, 20), NHWC, (2, 2), [(2, 2), (2, 2)], 1),
        ((2, 9, 10, 16), (3, 3, 16, 20), NHWC, (2, 2), [(2, 2), (1, 2)], 1),
        ((2, 12, 7, 8), (18, 12, 5, 2), NCHW, (3, 2), [(-4, 7), (3, -1)], 1),
        ((1, 6, 5, 12), (1, 7, 6, 8), NHWC, (2, 4), [(0, 1), (6, 5)], 2),
    ],
)
def test_transposed_convolution(image, kernel, numbers, dilation, padding, groups):
    def convolve(x, k):
        return lax.conv_general_dilated(x, k, (1, 1), padding, dilation, None, numbers, groups)

    x, k = whole_numbers(image, kernel)
    # It must reach only the results whose windows hold it.
    x[0, 3, 3, 3] = np.inf
    assert_matches_cpu(convolve, x, abs(k) + 1, rtol=0, atol=0)


@pytest.mark.parametrize("features", [16, 12])
@pytest.mark.parametrize("fills", [(0, 0), (0, np.inf), (np.inf, 0), (2, 3)])
def test_a_product_skips_only_the_depths_where_both_sides_are_zero_padding(fills, features):
    """Of the five taps, the first is padding on the left, the fourth on the right and the last on both."""

    def product(x, y):
        x = lax.pad(x, np.float32(fills[0]), [(0, 0, 0), (1, 1, 0), (0, 0, 0)])
        y = lax.pad(y, np.float32(fills[1]), [(0, 2, 0), (0, 0, 0), (0, 0, 0)])
        return x.reshape(96, -1) @ y.reshape(-1, 48)

    x, y = (abs(it) + 1 for it in whole_numbers((96, 3, features), (3, features, 48)))
    x[5, 2, 1] = y[0, 1, 7] = np.inf
    assert_matches_cpu(product, x, y, rtol=0, atol=0)
    dump = Dump(product, x, y)
    if not dump.is_gpu_family and dump.capabilities["max_texels"]:
        dump.assert_kernels("gemm subgroup-tile")
        until_it_multiplies = dump.disassembly(0).split("OpLoopMerge")[1].split(" Fma ")[0]
        # With 12 features, a step of 8 depths spans two taps.
        assert ("OpSelectionMerge" in until_it_multiplies) == (fills == (0, 0) and features == 16)


def test_a_transposed_convolution_does_not_multiply_its_zeros():
    upsample = jax.jit(lambda x, k: lax.conv_transpose(x, k, (2, 2), "SAME"))
    compiled = upsample.lower(*randoms((1, 16, 16, 32), (4, 4, 32, 64))).compile()
    assert compiled.cost_analysis()["flops"] == 2 * 16 * 16 * 32 * 4 * 4 * 64
    assert compiled.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5, 7), 1),
        ((37, 1000), 1),
        ((301, 132), 0),
        ((301, 131), 0),
        ((9, 65, 33), (0, 2)),
        ((9, 65, 33), 1),
        ((3, 70_001), 1),
        ((600_000,), 0),
    ],
)
def test_reduction(shape, axis):
    assert_matches_cpu(lambda x: x.sum(axis), *whole_numbers(shape), rtol=0, atol=0)


@pytest.mark.parametrize(("shape", "axis"), [((33, 515), 1), ((260, 20), 0), ((100_003,), 0)])
def test_argmax_takes_the_first_of_equals(shape, axis):
    assert_matches_cpu(lambda x: x.argmax(axis), *whole_numbers(shape))


@pytest.mark.parametrize(("shape", "axis"), [((3, 64), 1), ((5, 4099), 1), ((700, 8), 0), ((200_000,), 0)])
def test_reduction_keeps_the_order_of_its_operands(shape, axis):
    x = np.where(random(shape) > 1, random(shape, np.int32), 0)
    first = np.take_along_axis(x, (x != 0).argmax(axis, keepdims=True), axis).squeeze(axis)
    actual = run_on(
        "vulkan", lambda x: lax.reduce(x, np.int32(0), lambda a, b: jnp.where(a != 0, a, b), (axis,)), x
    )
    assert_close(actual, first)


def test_a_reduction_over_more_pairs_than_32_bits_count():
    distances = jax.jit(lambda a: abs(a[:, None] - a[None, :20_001]).sum(1))
    compiled = distances.lower(jax.ShapeDtypeStruct((280_004,), np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1 << 24


@pytest.mark.parametrize("shape", [(7, 3), (19, 1031), (6, 4096)])
def test_row_functions(shape):
    def normalised(x, gain):
        return jax.nn.softmax(x) + jax.nn.standardize(x) * gain

    assert_matches_cpu(normalised, *randoms(shape, shape[1:]))


def test_large_row_functions_work_in_place():
    def run(x, weights):
        stored = x @ weights
        return stored - stored.max(1, keepdims=True)

    arguments = whole_numbers((1030, 4), (4, 1027))
    assert_matches_cpu(run, *arguments, rtol=0, atol=0)
    Dump(run, *arguments).assert_kernels("gem", "reduce")
    assert jax.jit(run).lower(*arguments).compile().memory_analysis().temp_size_in_bytes == 0


def test_pooling_and_its_gradient():
    def pooled(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    assert_matches_cpu(
        lambda x: (pooled(x), jax.grad(lambda x: pooled(x).sum())(x)), *whole_numbers((2, 17, 18, 8))
    )


@pytest.mark.parametrize(("shape", "axis"), [((6, 50), 1), ((1500, 6), 0), ((70_003,), 0)])
def test_scan(shape, axis):
    assert_matches_cpu(
        lambda x: (lax.cumsum(x, axis), lax.cummax(x, axis, reverse=True)), random(shape, np.int32)
    )


@pytest.mark.parametrize(("shape", "axis"), [((13,), 0), ((3, 37, 5), 1), ((2, 5003), 1)])
def test_sort_is_stable(shape, axis):
    assert_matches_cpu(lambda x: jnp.argsort(x, axis, stable=True), *whole_numbers(shape))


@pytest.mark.parametrize(
    ("method", "dtype"),
    [("add", np.float32), ("add", np.int8), ("max", np.float16), ("mul", np.int32), ("add", np.complex64)],
)
@pytest.mark.parametrize("row", [(6,), (2, 10), (17,)])
def test_scatter_with_colliding_indices(method, dtype, row):
    target, updates = whole_numbers((11, *row), (700, *row), dtype=dtype)
    indices = random(700, np.int32) % 13 - 1
    assert_matches_cpu(lambda x, i, u: getattr(x.at[i], method)(u), target, indices, updates, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_colliding_updates_that_do_not_associate(dtype):
    def run(x, i, u):
        return x.at[i].subtract(u), x.at[i].apply(lambda value: value * 2 + 1)

    indices = random(40, np.int32) % 9
    target, updates = whole_numbers((7,), (40,), dtype=dtype)
    assert_matches_cpu(run, target, indices, updates, rtol=0, atol=0)


def test_colliding_assignments_keep_one_whole_update():
    updates = np.arange(1, 501) * np.complex64(1 + 1j)
    indices = np.arange(500, dtype=np.int32) % 3
    result = run_on(
        "vulkan", lambda i, u: jnp.zeros(3, u.dtype).at[i].set(u), indices, updates.astype(np.complex64)
    )
    assert_close(result.real, result.imag)
    assert ((result.real - 1) % 3 == np.arange(3)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.bool_])
@pytest.mark.parametrize("shape", [(5, 7), (61, 67), (64, 72)])
def test_data_movement(dtype, shape):
    def shuffle(x, start):
        padded = lax.pad(x.T[::-1, 1::2], x[0, 0], [(2, -1, 1), (4, 4, 0)])
        window = lax.dynamic_slice(x, (start, start), (2, 4))
        return jnp.concatenate([padded, padded[::2]]), lax.dynamic_update_slice(x, window, (start + 1, 0))

    assert_matches_cpu(shuffle, random(shape, dtype), np.int32(2), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("shape", [(12, 40, 72), (3, 131, 85)])
def test_large_transposition(shape, dtype):
    assert_matches_cpu(lambda x: (x.transpose(2, 0, 1) + 1, x.mT), random(shape, dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("width", [7, 67, 64])
def test_slices_of_one_array(dtype, width):
    def run(x):
        layers = [x[layer] for layer in (0, 1, 3)]
        ends = [jnp.pad(layer[1:, 2:], 1)[::-1] + layer[-1, 0] for layer in layers]
        return ends, [layer.max(1) for layer in layers], x[1, :2, :3] @ x[2, :3]

    assert_matches_cpu(run, *whole_numbers((4, 9, width), dtype=dtype), rtol=0, atol=0)


@pytest.mark.parametrize("size", [3, 9000])
def test_long_concatenation(size):
    parts = randoms(*[(size + number, 2) for number in range(11)])
    assert_matches_cpu(lambda *parts: jnp.concatenate(parts), *parts, rtol=0, atol=0)


@pytest.mark.parametrize("size", [5, 20_000])
def test_loops_that_swap_and_update_their_state(size):
    def step(state):
        count, a, b, history = state
        return count + 1, b, a + b[::-1], history.at[count].set(history[count - 1] + a)

    def both(a, b, limit):
        state = (0, a, b, jnp.zeros((8, size), a.dtype))
        counted = lax.fori_loop(0, 7, lambda _, state: step(state), state)
        return counted, lax.while_loop(lambda state: state[0] < limit, step, state), a

    assert_matches_cpu(both, *randoms(size, size, dtype=np.int32), np.int32(5))


def test_swapping_elements_in_a_loop_copies_nothing():
    def swap(i, x):
        first, second = (lax.dynamic_slice(x, (at,), (1,)) for at in (i, 7 * i))
        return lax.dynamic_update_slice(lax.dynamic_update_slice(x, second, (i,)), first, (7 * i,))

    run, x = jax.jit(lambda x: lax.fori_loop(0, 50, swap, x)), random(100_000)
    assert_matches_cpu(run, x, rtol=0, atol=0)
    assert run.lower(x).compile().memory_analysis().temp_size_in_bytes < 1000


def test_a_stencil_in_place_stores_its_update_once():
    def relax(_, u):
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    run, u = jax.jit(lambda u: lax.fori_loop(0, 5, relax, u)), random((130, 127))
    assert_matches_cpu(run, u)
    assert run.lower(u).compile().memory_analysis().temp_size_in_bytes < 1.1 * u.nbytes


def test_recurrent_network():
    def run(weights, inputs):
        def step(hidden, x):
            hidden = jax.nn.softmax(jnp.concatenate([x, hidden], -1) @ weights)
            return hidden, hidden

        return lax.scan(step, jnp.zeros((3, 32)), inputs)

    assert_matches_cpu(run, *randoms((48, 32), (20, 3, 16)))


def test_branches_inside_a_loop():
    def run(x, choices):
        branches = [lambda y: y + x, lambda y: y[::-1], lambda y: y.at[0].add(1), lambda y: y]
        return lax.scan(lambda y, choice: (lax.switch(choice, branches, y), y.sum()), x, choices)

    assert_matches_cpu(run, random(9, np.int32), np.array([0, 2, 1, 7, 3, -1, 2], np.int32))


TEMPLATES = "dot or convolution or reduction or argmax or row_functions or recurrent"


@parent_only
@pytest.mark.parametrize(
    ("name", "family", "selection"),
    [
        ("mesa26", "gpu", "test_"),
        ("mesa22", "cpu", TEMPLATES),
        slow("mesa22", "cpu", "test_"),
        slow("mesa22", "gpu", TEMPLATES),
        slow("swiftshader", "gpu", "test_"),
        slow("swiftshader", "cpu", TEMPLATES),
    ],
    ids=lambda value: value.split()[0],
)
def test_on_other_targets(name, family, selection):
    run_tests(__file__, "-k", selection, VKPJRT_SCHEDULE=family, VKPJRT_GUARDS=1, **driver(name))


@parent_only
@pytest.mark.parametrize("lanes", [4, 16])
@pytest.mark.slow
def test_at_other_subgroup_sizes(lanes, tmp_path):
    width = {"LP_NATIVE_VECTOR_WIDTH": 32 * lanes, "MESA_SHADER_CACHE_DIR": tmp_path}
    run_tests(__file__, "-k", TEMPLATES, VKPJRT_SCHEDULE="gpu", **width, **driver("mesa26"))
