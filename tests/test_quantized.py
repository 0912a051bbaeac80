"""StableHLO's quantized types, as text and as bytecode, against the specification's formulas in NumPy."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

from dumps import Dump
from helpers import random, run_on
from modules import execute


@dataclasses.dataclass
class Quantized:
    """The tests' scales are powers of two or small multiples of them, so that ties round alike everywhere."""

    storage: str
    scale: float | list[float]
    zero: int | list[int] = 0
    axis: int | None = None
    limits: tuple[int, int] | None = None

    @property
    def dtype(self):
        return np.dtype(f"{self.storage[0]}{int(self.storage[1:]) // 8}")

    def of(self, *dims):
        limits = "<{}:{}>".format(*self.limits) if self.limits else ""
        scales, zeros = np.broadcast_arrays(np.atleast_1d(self.scale), self.zero)
        numbers = ", ".join(f"{scale:.17e}:{zero}" for scale, zero in zip(scales, zeros, strict=True))
        numbers = f", {numbers}" if self.axis is None else f":{self.axis}, {{{numbers}}}"
        return tensor(dims, f"!quant.uniform<{self.storage}{limits}:f32{numbers}>")

    def along(self, numbers, rank):
        return np.reshape(numbers, [-1 if axis == self.axis else 1 for axis in range(rank)])

    def real(self, stored):
        steps = stored.astype(np.float64) - self.along(self.zero, stored.ndim)
        return steps * self.along(self.scale, stored.ndim)

    def stored(self, real):
        steps = np.rint(real / self.along(self.scale, real.ndim) + self.along(self.zero, real.ndim))
        whole = np.iinfo(self.dtype)
        return np.clip(steps, *(self.limits or (whole.min, whole.max))).astype(self.dtype)


def tensor(dims, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in dims)}{element}>"


def program(parameters, result, body):
    """The body sees %a, %b, ..., and defines %r. $a, $b, ... and $r stand for their types."""
    types = dict(zip("abc", parameters, strict=False))
    head = ", ".join(f"%{name}: {ty}" for name, ty in types.items())
    text = f"func.func @main({head}) -> $r {{\n{body}\nreturn %r : $r\n}}"
    return re.sub(r"\$(\w)", lambda found: (types | {"r": result})[found[1]], text)


def check(text, arguments, expected, also_as_bytecode=True):
    sources = [text]
    if also_as_bytecode:
        sources.append(stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version()))
    for source in sources:
        (actual,) = execute(source, arguments)
        np.testing.assert_array_equal(actual, expected, strict=True)


def product_types(text):
    """The element types of the largest matrix product's operands and result."""
    expanded = Dump(text).passes["expand"]
    elements = dict(re.findall(r"(%\d+) = .* : tensor<(?:\d+x)+(\w+)>", expanded))
    products = re.findall(r"(%\d+) = Matmul\((.*?)\) \((%\d+), (%\d+)\)", expanded)
    result, _, left, right = max(products, key=lambda it: np.prod([*map(int, re.findall(r"\d+", it[1]))]))
    return [elements[value] for value in (left, right, result)]


I8, U8 = Quantized("i8", 0.25, -3), Quantized("u8", 0.125, 100)
ROWS = Quantized("i8", [0.5, 0.25, 2, 1], [1, -2, 0, 7], axis=0)


@pytest.mark.parametrize(
    "q", [I8, U8, ROWS, Quantized("i16", 2**-10, 5), Quantized("i8", 0.125, limits=(-100, 90))], ids=repr
)
def test_quantize_and_dequantize(q):
    x, stored = np.rint(random((4, 64)) * 320) / 16, random((4, 64), q.dtype)
    x[0, :2] = np.inf, -np.inf
    floats, integers = tensor(x.shape), q.of(*x.shape)
    check(program([floats], integers, "%r = stablehlo.uniform_quantize %a : ($a) -> $r"), [x], q.stored(x))
    text = program([integers], floats, "%r = stablehlo.uniform_dequantize %a : ($a) -> $r")
    check(text, [stored], q.real(stored).astype(np.float32))


def test_elementwise_operations_see_the_real_values():
    a, b, other = random((4, 8), np.int8), random((4, 8), np.int8, 1), Quantized("i8", 0.5, 9)
    x, y, types = I8.real(a), other.real(b), [I8.of(4, 8), other.of(4, 8)]
    for name, function in [("add", np.add), ("multiply", np.multiply), ("maximum", np.maximum)]:
        text = program(types, other.of(4, 8), f"%r = stablehlo.{name} %a, %b : ($a, $b) -> $r")
        check(text, [a, b], other.stored(function(x, y)))
    check(
        program(types, tensor((4, 8), "i1"), "%r = stablehlo.compare LT, %a, %b : ($a, $b) -> $r"),
        [a, b],
        x < y,
    )
    text = program(types[:1], ROWS.of(4, 8), "%r = stablehlo.uniform_quantize %a : ($a) -> $r")
    check(text, [a], ROWS.stored(x))
    counts = np.arange(8.0)
    check(program([], U8.of(8), "%r = stablehlo.iota dim = 0 : $r"), [], U8.stored(counts))


def test_constants_movement_and_loops_keep_the_stored_integers():
    a = random((4, 3), np.int8)
    text = program(
        [ROWS.of(4, 3)],
        dataclasses.replace(ROWS, axis=1).of(3, 4),
        "%r = stablehlo.transpose %a, dims = [1, 0] : ($a) -> $r",
    )
    check(text, [a], a.T)
    body = f"""
        %fill = stablehlo.constant() {{value = dense<-7> : tensor<i8>}} : () -> {I8.of()}
        %zero = stablehlo.constant dense<0> : tensor<i32>
        %three = stablehlo.constant dense<3> : tensor<i32>
        %out:2 = stablehlo.while(%i = %three, %x = %a) : tensor<i32>, $a
        cond {{
          %more = stablehlo.compare GT, %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        }} do {{
          %sign = stablehlo.sign %i : tensor<i32>
          %next = stablehlo.subtract %i, %sign : tensor<i32>
          %turned = stablehlo.reverse %x, dims = [0] : $a
          stablehlo.return %next, %turned : tensor<i32>, $a
        }}
        %r = stablehlo.pad %out#1, %fill, low = [0, 1], high = [0, 0], interior = [0, 0]
          : ($a, {I8.of()}) -> $r"""
    check(
        program([I8.of(4, 3)], I8.of(4, 4), body), [a], np.pad(a[::-1], [(0, 0), (1, 0)], constant_values=-7)
    )


def test_a_reduction_sums_in_the_type_of_its_body():
    a, initial, wide = random((4, 50), np.int8), np.array(I8.zero, np.int8), Quantized("i32", 0.125, 11)
    body = f"""%r = "stablehlo.reduce"(%a, %b) ({{ ^bb0(%p: {wide.of()}, %q: {wide.of()}):
          %s = stablehlo.add %p, %q : {wide.of()}
          stablehlo.return %s : {wide.of()}
        }}) {{dimensions = array<i64: 1>}} : ($a, $b) -> $r"""
    check(program([I8.of(4, 50), I8.of()], wide.of(4), body), [a, initial], wide.stored(I8.real(a).sum(1)))


COLUMNS = [2.0**-power for power in range(6)]


@pytest.mark.parametrize(
    ("left", "right", "result", "types"),
    [
        (I8, Quantized("i8", 0.5), Quantized("i32", 0.125), "i8 i8 i32"),
        (U8, Quantized("u8", 0.5, 3), Quantized("u8", 256, 128), "i8 i8 i32"),
        (I8, Quantized("i8", COLUMNS, axis=0), Quantized("i8", 64, -5), "i8 i8 i32"),
        (I8, Quantized("i8", COLUMNS, axis=0), Quantized("i32", COLUMNS, 4, axis=2), "i8 i8 i32"),
        (Quantized("i16", 1, 9), Quantized("i16", 1), Quantized("i16", 2**20), "i16 i16 i64"),
    ],
)
def test_dot_products_are_of_integers(left, right, result, types):
    a, b = random((5, 40, 2), left.dtype), random((6, 2, 40), right.dtype, 1)
    body = """%r = stablehlo.dot_general %a, %b, batching_dims = [2] x [1], contracting_dims = [1] x [2]
        : ($a, $b) -> $r"""
    text = program([left.of(*a.shape), right.of(*b.shape)], result.of(2, 5, 6), body)
    assert product_types(text) == types.split()
    expected = result.stored(np.einsum("mkb,nbk->bmn", left.real(a), right.real(b)))
    # The specification wants no zero point on the right, so MLIR makes no bytecode of that.
    check(text, [a, b], expected, also_as_bytecode=not right.zero)


def test_weight_only_products_dequantize():
    x, weights, q = np.rint(random((3, 16)) * 4), random((16, 6), np.int8), Quantized("i8", COLUMNS, axis=1)
    body = "%r = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ($a, $b) -> $r"
    text = program([tensor(x.shape), q.of(16, 6)], tensor((3, 6)), body)
    check(text, [x, weights], (x @ q.real(weights)).astype(np.float32))


@pytest.mark.parametrize(("features", "batches", "dilation"), [(1, 1, 1), (2, 1, 2), (1, 2, 1)])
def test_a_convolution_pads_with_real_zeros(features, batches, dilation):
    right = Quantized("i8", [*COLUMNS, 1, 2], [3, -1, 0, 5, 2, 2, -9, 1], axis=2)
    a, b, result = (
        random((2, 9, 6), np.uint8),
        random((3, 6 // features, 8), np.int8),
        Quantized("i32", 2**-8),
    )

    def convolve(x, kernel):
        return jax.lax.conv_general_dilated(
            x, kernel, [1], [(2, 1)], [dilation], [1], ("NWC", "WIO", "NWC"), features, batches
        )

    expected = result.stored(run_on("cpu", convolve, U8.real(a), right.real(b)))
    body = f"""%r = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
        window = {{pad = [[2, 1]], lhs_dilate = [{dilation}]}}
        {{batch_group_count = {batches} : i64, feature_group_count = {features} : i64}} : ($a, $b) -> $r"""
    text = program([U8.of(*a.shape), right.of(*b.shape)], result.of(*expected.shape), body)
    assert product_types(text) == ["i8", "i8", "i32"]
    check(text, [a, b], expected)
