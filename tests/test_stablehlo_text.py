"""StableHLO that JAX never emits, sent as text and as bytecode, and compared with NumPy."""

import functools
import itertools

import numpy as np
import pytest

from helpers import random
from modules import check_body, type_of

X, Y = random((4, 6)), random((4, 6), seed=1)
Z, W = random((4, 6), np.complex64, seed=2), random((6, 3), np.complex64, seed=3)


@pytest.fixture(params=["text", "unversioned", "1.0.0", "newest"])
def check(request):
    def check(body, *arrays, **tolerances):
        if "chlo." in body and request.param in ("1.0.0", "newest"):
            pytest.skip("portable bytecode holds no CHLO")
        check_body(request.param, body, *arrays, **tolerances)

    return check


def binary_region(op, ty):
    return f"({{ ^bb0(%p: {ty}, %q: {ty}): %s = stablehlo.{op} %p, %q : {ty}\n stablehlo.return %s : {ty} }})"


def test_batch_norm_training_and_inference(check):
    scale, offset, mean, variance = Y[0], Y[1], X.mean(0), X.var(0)
    output = (X - mean) / np.sqrt(variance + 0.25) * scale + offset
    options = "{epsilon = 0.25 : f32, feature_index = 1}"
    body = f"""%r:3 = "stablehlo.batch_norm_training"(%a, %b, %c) {options}
        : (<4x6xf32>, <6xf32>, <6xf32>) -> (<4x6xf32>, <6xf32>, <6xf32>)"""
    check(body, [X, scale, offset], output, mean, variance)
    body = f"""%r = "stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {options}
        : (<4x6xf32>, <6xf32>, <6xf32>, <6xf32>, <6xf32>) -> <4x6xf32>"""
    check(body, [X, scale, offset, mean, variance], output)


def test_batch_norm_grad_matches_finite_differences(check):
    def loss(x, scale, offset):
        return (((x - x.mean(0)) / np.sqrt(x.var(0) + 0.25) * scale + offset) * Y).sum()

    def gradient(which):
        point = [X.astype(float), Y[0].astype(float), np.zeros(6)]
        steps = 1e-6 * np.eye(point[which].size).reshape(-1, *point[which].shape)
        moved = [loss(*point[:which], point[which] + step, *point[which + 1 :]) for step in steps]
        return ((np.array(moved) - loss(*point)) / 1e-6).reshape(point[which].shape).astype(np.float32)

    body = """%r:3 = "stablehlo.batch_norm_grad"(%a, %b, %c, %d, %e) {epsilon = 0.25 : f32, feature_index = 1}
        : (<4x6xf32>, <6xf32>, <6xf32>, <6xf32>, <4x6xf32>) -> (<4x6xf32>, <6xf32>, <6xf32>)"""
    check(body, [X, Y[0], X.mean(0), X.var(0), Y], *map(gradient, range(3)))


def test_map(check):
    body = f"""%r = "stablehlo.map"(%a, %b) {binary_region("subtract", "<f32>")}
        {{dimensions = array<i64: 0, 1>}} : (<4x6xf32>, <4x6xf32>) -> <4x6xf32>"""
    check(body, [X, Y], X - Y)


def test_broadcast_and_clamp_with_scalars(check):
    body = """%0 = stablehlo.broadcast %b, sizes = [2] : (<4x6xf32>) -> <2x4x6xf32>
        %r = stablehlo.clamp %a, %0, %c : (<f32>, <2x4x6xf32>, <f32>) -> <2x4x6xf32>"""
    check(body, [np.float32(-0.5), X, np.float32(0.25)], np.stack([X.clip(-0.5, 0.25)] * 2))


@pytest.mark.parametrize(("left", "right"), [(X[0], Y[0]), (X, Y[0]), (X, Y.T), (Z, W)])
def test_dot(check, left, right):
    product = np.asarray(left @ right)
    body = f"%r = stablehlo.dot %a, %b : ({type_of(left)}, {type_of(right)}) -> {type_of(product)}"
    check(body, [left, right], product)


@pytest.mark.parametrize("formula", ["ab,ab->ba", "ab,cb->ca", "ab,cd->db", "ab,ab->"])
def test_einsum(check, formula):
    product = np.einsum(formula, X, Y)
    body = (
        f'%r = stablehlo.einsum %a, %b, config = "{formula}" : (<4x6xf32>, <4x6xf32>) -> {type_of(product)}'
    )
    check(body, [X, Y], product)


def test_unary_einsum(check):
    cube = X.reshape(4, 2, 3)
    body = '%r = stablehlo.unary_einsum %a, config = "abc->ca" : (<4x2x3xf32>) -> <3x4xf32>'
    check(body, [cube], cube.sum(1).T)


def test_results_may_be_wider_than_operands(check):
    small = random((4, 6), np.int8)
    wide = small.astype(np.int32)
    body = f"""%zero = stablehlo.constant dense<0> : <i8>
        %r = "stablehlo.reduce"(%a, %zero) {binary_region("add", "<i32>")} {{dimensions = array<i64: 1>}}
        : (<4x6xi8>, <i8>) -> <4xi32>"""
    check(body, [small], wide.sum(1, np.int32))
    body = (
        "%r = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (<4x6xi8>, <4x6xi8>) -> <4x4xi32>"
    )
    check(body, [small], wide @ wide.T)


@pytest.mark.parametrize("flip", [True, False])
def test_tokens_branches_and_tuples(check, flip):
    matrix = "tensor<4x6xcomplex<f32>>"
    pair = f"tuple<!stablehlo.token, {matrix}>"
    body = f"""%token = stablehlo.create_token : !stablehlo.token
        %chosen:2 = "stablehlo.if"(%b) ({{
          %negated = stablehlo.negate %a : {matrix}
          stablehlo.return %token, %negated : !stablehlo.token, {matrix}
        }}, {{
          %later = stablehlo.after_all %token, %token : !stablehlo.token
          stablehlo.return %later, %a : !stablehlo.token, {matrix}
        }}) : (<i1>) -> (!stablehlo.token, {matrix})
        %pair = stablehlo.tuple %chosen#0, %chosen#1 : {pair}
        %second = stablehlo.get_tuple_element %pair[1] : ({pair}) -> {matrix}
        %r = stablehlo.optimization_barrier %second : {matrix}"""
    check(body, [Z, np.bool_(flip)], -Z if flip else Z)


def test_a_backward_cumulative_window_keeps_the_order_of_its_operands(check):
    body = """%zero = stablehlo.constant dense<0> : <i32>
        %r = "stablehlo.reduce_window"(%a, %zero) ({
        ^bb0(%x: <i32>, %y: <i32>):
            %none = stablehlo.constant dense<0> : <i32>
            %is_set = stablehlo.compare NE, %x, %none : (<i32>, <i32>) -> <i1>
            %first = stablehlo.select %is_set, %x, %y : <i1>, <i32>
            stablehlo.return %first : <i32>
        }) {window_dimensions = array<i64: 5>, padding = dense<[[0, 4]]> : <1x2xi64>}
        : (<5xi32>, <i32>) -> <5xi32>"""
    check(body, [np.int32([1, 0, 2, 3, 0])], np.int32([1, 2, 2, 3, 0]))


def test_a_sum_of_negative_zeros(check):
    body = """%s = stablehlo.reduce(%a init: %b) applies stablehlo.add across dimensions = [0]
            : (<9xf32>, <f32>) -> <f32>
        %r = stablehlo.bitcast_convert %s : (<f32>) -> <ui32>"""
    check(body, [np.full(9, -0.0, np.float32), np.float32(-0.0)], np.uint32(1 << 31))


@pytest.mark.parametrize(("largest", "order"), [("true", [2, 0]), ("false", [1, 3])])
def test_top_k_as_a_custom_call(check, largest, order):
    body = f"""%r:2 = stablehlo.custom_call @mhlo.topk(%a)
        {{mhlo.attributes = {{k = 2, largest = {largest}}}}} : (<4xf32>) -> (<2xf32>, <2xi32>)"""
    values = np.float32([3, 1, 4, 2])
    check(body, [values], values[order], np.int32(order))


def test_dynamic_operations_with_shapes_that_are_known(check):
    body = """%size = stablehlo.get_dimension_size %a, dim = 0 : (<4x6xf32>) -> <i32>
        %shape = stablehlo.broadcast %size, sizes = [2] : (<i32>) -> <2xi32>
        %low = stablehlo.constant dense<[1, -1]> : <2xi32>
        %none = stablehlo.constant dense<0> : <2xi32>
        %r = stablehlo.dynamic_pad %a, %b, %low, %shape, %none
        : (<4x6xf32>, <f32>, <2xi32>, <2xi32>, <2xi32>) -> <9x9xf32>"""
    check(body, [X, np.float32(7)], np.pad(X[:, 1:], [(1, 4), (0, 4)], constant_values=7))
    body = """%shape = stablehlo.constant dense<[3, 24]> : <2xi32>
        %flat = stablehlo.constant dense<24> : <1xi32>
        %0 = stablehlo.dynamic_reshape %a, %flat : (<4x6xf32>, <1xi32>) -> <24xf32>
        %1 = stablehlo.dynamic_broadcast_in_dim %0, %shape, dims = [1] : (<24xf32>, <2xi32>) -> <3x24xf32>
        %2 = stablehlo.dynamic_iota %shape, dim = 0 : (<2xi32>) -> <3x24xf32>
        %r = stablehlo.add %1, %2 : <3x24xf32>"""
    check(body, [X], X.ravel() + np.arange(3, dtype=np.float32)[:, None])


def test_real_dynamic_slice(check):
    body = """%strides = stablehlo.constant dense<[1, 2]> : <2xi32>
        %r = stablehlo.real_dynamic_slice %a, %b, %c, %strides
        : (<4x6xf32>, <2xi32>, <2xi32>, <2xi32>) -> <2x3xf32>"""
    check(body, [X, np.int32([2, 1]), np.int32([4, 6])], X[2:4, 1:6:2])


def test_dynamic_gather(check):
    body = """%sizes = stablehlo.constant dense<[1, 2]> : <2xi32>
        %r = "stablehlo.dynamic_gather"(%a, %b, %sizes) {dimension_numbers = #stablehlo.gather<
          offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : (<4x6xf32>, <3xi32>, <2xi32>) -> <3x2xf32>"""
    check(body, [X, np.int32([3, 0, 9])], X[[3, 0, 3], :2])


def test_dynamic_convolution_with_a_reversed_window(check):
    body = """%padding = stablehlo.constant dense<[[5, 5]]> : <1x2xi32>
        %r = "stablehlo.dynamic_conv"(%a, %b, %padding) {
          dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>,
          window_reversal = array<i1: true>, feature_group_count = 1, batch_group_count = 1
        } : (<1x1x24xf32>, <1x1x6xf32>, <1x2xi32>) -> <1x1x29xf32>"""
    check(body, [X.reshape(1, 1, 24), Y[None, :1]], np.convolve(X.ravel(), Y[0])[None, None])


def test_torch_index_select(check):
    cube, indices = X.reshape(2, 4, 3), np.int32([[3, 1], [0, 0]])
    template = """%r = "stablehlo.torch_index_select"(%a, %b) {{dim = 1, batch_dims = {}}}
        : (<2x4x3xf32>, <2x2xi32>) -> {}"""
    check(template.format(0, "<2x2x2x3xf32>"), [cube, indices], cube[:, indices])
    check(template.format(1, "<2x2x3xf32>"), [cube, indices], cube[[[0], [1]], indices])


def test_collectives_over_one_device(check):
    groups, same = "replica_groups = dense<0> : <1x1xi64>", ": (<4x6xf32>) -> <4x6xf32>"
    add = binary_region("add", "<f32>")
    body = f"""%0 = "stablehlo.all_reduce"(%a) {add} {{{groups}}} {same}
        %1 = "stablehlo.all_gather"(%0) {{all_gather_dim = 0, {groups}}} {same}
        %2 = "stablehlo.reduce_scatter"(%1) {add} {{scatter_dimension = 1, {groups}}} {same}
        %3 = "stablehlo.all_to_all"(%2)
          {{split_dimension = 0, concat_dimension = 1, split_count = 1, {groups}}} {same}
        %4 = "stablehlo.collective_broadcast"(%3) {{{groups}}} {same}
        %5 = "stablehlo.collective_permute"(%4) {{source_target_pairs = dense<0> : <1x2xi64>}} {same}
        %6 = "stablehlo.collective_permute"(%4) {{source_target_pairs = dense<> : <0x2xi64>}} {same}
        %7 = stablehlo.replica_id : <ui32>
        %r:3 = stablehlo.optimization_barrier %5, %6, %7 : <4x6xf32>, <4x6xf32>, <ui32>"""
    check(body, [X], X, np.zeros_like(X), np.uint32(0))


def test_sort_and_reduce_of_complex_numbers(check):
    body = """%r:2 = "stablehlo.sort"(%a, %b) ({
        ^bb0(%p: <complex<f32>>, %q: <complex<f32>>, %s: <f32>, %t: <f32>):
          %0 = stablehlo.imag %p : (<complex<f32>>) -> <f32>
          %1 = stablehlo.imag %q : (<complex<f32>>) -> <f32>
          %2 = stablehlo.compare LT, %0, %1 : (<f32>, <f32>) -> <i1>
          stablehlo.return %2 : <i1>
        }) : (<4x6xcomplex<f32>>, <4x6xf32>) -> (<4x6xcomplex<f32>>, <4x6xf32>)"""
    check(body, [Z, X], *(np.take_along_axis(array, Z.imag.argsort(1), 1) for array in (Z, X)))
    body = """%one = stablehlo.constant dense<(1.0, 0.0)> : <complex<f32>>
        %r = stablehlo.reduce(%a init: %one) applies stablehlo.multiply across dimensions = [0]
        : (<4x6xcomplex<f32>>, <complex<f32>>) -> <6xcomplex<f32>>"""
    check(body, [Z], Z.prod(0))


def test_bitcast_between_complex_types(check):
    body = """%0 = stablehlo.bitcast_convert %a : (<12x2xcomplex<f32>>) -> <12xcomplex<f64>>
        %1 = stablehlo.imag %0 : (<12xcomplex<f64>>) -> <12xf64>
        %r = stablehlo.bitcast_convert %1 : (<12xf64>) -> <12x2xf32>"""
    check(body, [Z.reshape(12, 2)], Z.view(np.float32).reshape(12, 4)[:, 2:])


def test_chlo_broadcasting(check):
    body = """%0 = chlo.broadcast_multiply %a, %b {broadcast_dimensions = array<i64: 0>}
          : (<4x6xf32>, <4xf32>) -> <4x6xf32>
        %1 = "chlo.constant_like"(%c) {value = 0.5 : f32} : (<6xf32>) -> <6xf32>
        %2 = chlo.broadcast_compare %0, %1 {comparison_direction = #chlo<comparison_direction GT>}
          : (<4x6xf32>, <6xf32>) -> <4x6xi1>
        %r = chlo.broadcast_select %2, %0, %c : (<4x6xi1>, <4x6xf32>, <6xf32>) -> <4x6xf32>"""
    product = X * Y[:, :1]
    check(body, [X, Y[:, 0], Y[1]], np.where(product > 0.5, product, Y[1]))


def look_up(result, table, index, size):
    """Defines a scalar that is an element of a table from outside the region."""
    return f"""{result}s = stablehlo.dynamic_slice {table}, {index}, sizes = [1]
        : (<{size}xi32>, <i32>) -> <1xi32>
    {result} = stablehlo.reshape {result}s : (<1xi32>) -> <i32>"""


# The table of a group that does not commute: the permutations of three things. Element 0 is the identity.
PERMUTATIONS = list(itertools.permutations(range(3)))
GROUP = np.int32([PERMUTATIONS.index(tuple(q[i] for i in p)) for p in PERMUTATIONS for q in PERMUTATIONS])
GROUP_PRODUCT = f"""({{ ^bb0(%x: <i32>, %y: <i32>):
    %six = stablehlo.constant dense<6> : <i32>
    %row = stablehlo.multiply %x, %six : <i32>
    %at = stablehlo.add %row, %y : <i32>
    {look_up("%z", "%b", "%at", 36)}
    stablehlo.return %z : <i32> }})"""


def group_product(elements):
    return np.int32(functools.reduce(lambda x, y: GROUP[6 * x + y], elements, 0))


def test_reducer_that_reads_a_table(check):
    x = random((3, 13), np.int32) % 6
    body = f"""%zero = stablehlo.constant dense<0> : <i32>
    %r = "stablehlo.reduce"(%a, %zero) {GROUP_PRODUCT} {{dimensions = array<i64: 1>}}
        : (<3x13xi32>, <i32>) -> <3xi32>"""
    check(body, [x, GROUP], [group_product(row) for row in x])


@pytest.mark.parametrize(("length", "size", "low", "high"), [(20, 3, 1, 0), (9, 9, 0, 8), (1200, 64, 0, 0)])
def test_window_reducer_that_reads_a_table(check, length, size, low, high):
    x = random(length, np.int32) % 6
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, (low, high)), size)
    body = f"""%zero = stablehlo.constant dense<0> : <i32>
    %r = "stablehlo.reduce_window"(%a, %zero) {GROUP_PRODUCT}
        {{window_dimensions = array<i64: {size}>, padding = dense<[[{low}, {high}]]> : <1x2xi64>}}
        : (<{length}xi32>, <i32>) -> <{len(windows)}xi32>"""
    check(body, [x, GROUP], [group_product(window) for window in windows])


def test_comparator_that_reads_a_table(check):
    x, keys = random((37, 2), np.int32) % 20, random(20, np.int32) % 5
    body = f"""%r = "stablehlo.sort"(%a) ({{ ^bb0(%x: <i32>, %y: <i32>):
        {look_up("%p", "%b", "%x", 20)}
        {look_up("%q", "%b", "%y", 20)}
        %less = stablehlo.compare LT, %p, %q : (<i32>, <i32>) -> <i1>
        stablehlo.return %less : <i1> }}) {{dimension = 0 : i64, is_stable = true}}
        : (<37x2xi32>) -> <37x2xi32>"""
    check(body, [x, keys], np.take_along_axis(x, np.argsort(keys[x], 0, kind="stable"), 0))


def modular_sum(modulus):
    return f"""{{ ^bb0(%x: <i32>, %y: <i32>):
    %sum = stablehlo.add %x, %y : <i32>
    %z = stablehlo.remainder %sum, {modulus} : <i32>
    stablehlo.return %z : <i32> }}"""


def test_scatter_that_captures_a_scalar(check):
    x, at, updates = np.arange(6, dtype=np.int32), random(30, np.int32) % 7 - 1, random(30, np.int32, 1) % 9
    at[0] = 6
    body = f"""%r = "stablehlo.scatter"(%a, %b, %c) ({modular_sum("%d")})
        {{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
        : (<6xi32>, <30xi32>, <30xi32>) -> <6xi32>"""
    expected = [(x[place] + updates[at == place].sum()) % 11 for place in range(6)]
    check(body, [x, at, updates, np.int32(11)], np.int32(expected))


def test_select_and_scatter_that_capture(check):
    x, keys, source = random(12, np.int32) % 20, random(20, np.int32) % 5, random(9, np.int32) % 9
    body = f"""%zero = stablehlo.constant dense<0> : <i32>
    %r = "stablehlo.select_and_scatter"(%a, %c, %zero) ({{ ^bb0(%x: <i32>, %y: <i32>):
        {look_up("%p", "%b", "%x", 20)}
        {look_up("%q", "%b", "%y", 20)}
        %keeps = stablehlo.compare GE, %p, %q : (<i32>, <i32>) -> <i1>
        stablehlo.return %keeps : <i1> }}, {modular_sum("%d")})
        {{window_dimensions = array<i64: 4>, padding = dense<[[1, -1]]> : <1x2xi64>}}
        : (<12xi32>, <9xi32>, <i32>) -> <12xi32>"""
    expected = np.zeros(12, np.int32)
    for place, value in enumerate(source):
        first = max(place - 1, 0)
        expected[first + np.argmax(keys[x[first : place + 3]])] += value
    check(body, [x, keys, source, np.int32(7)], expected % 7)


def test_map_that_captures_a_vector(check):
    body = """%r = "stablehlo.map"(%a) ({ ^bb0(%x: <f32>):
        %xs = stablehlo.broadcast_in_dim %x, dims = [] : (<f32>) -> <6xf32>
        %near = stablehlo.maximum %xs, %b : <6xf32>
        %z = stablehlo.dot %near, %b : (<6xf32>, <6xf32>) -> <f32>
        stablehlo.return %z : <f32> }) {dimensions = array<i64: 0, 1>} : (<4x6xf32>) -> <4x6xf32>"""
    check(body, [X, Y[0]], np.maximum(X[..., None], Y[0]) @ Y[0])


def test_ragged_dot(check):
    w, sizes = random((2, 6, 3)), np.int32([1, 3])
    body = """%r = "chlo.ragged_dot"(%a, %b, %c) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
        lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1],
        lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}>
        : (<4x6xf32>, <2x6x3xf32>, <2xi32>) -> <4x3xf32>"""
    check(body, [X, w, sizes], np.concatenate([X[:1] @ w[0], X[1:] @ w[1]]))
