"""The `arith`, `math`, `tensor`, `shape` and `mhlo` operations that exporters leave in, against NumPy."""

import functools
import itertools
import operator

import numpy as np
import pytest
import scipy.special

from helpers import random
from modules import check_body, execute, written_as

X = random((4, 6))
A, B = np.array(list(itertools.product([-7, -1, 0, 6, 100], [-3, -1, 2, 6])), np.int32).T.copy()
P, Q = np.array(list(itertools.product([-1.5, 2, np.nan], repeat=2)), np.float32).T.copy()
UA, UB = A.view(np.uint32), B.view(np.uint32)
ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
EQUALITIES = {"eq": operator.eq, "ne": operator.ne}


@pytest.fixture(params=["text", "unversioned"])
def form(request):
    return request.param


@pytest.fixture
def check(form):
    return functools.partial(check_body, form)


def check_each(check, statements, arguments):
    """`statements` has the expected vector for each operation. All are joined into one result."""
    expected = np.stack(list(statements.values()))
    element = {"bool": "i1", "float32": "f32"}.get(expected.dtype.name, "i32")
    count, length = expected.shape
    body = "".join(f"%{index} = {statement}\n" for index, statement in enumerate(statements))
    names, types = ", ".join(f"%{index}" for index in range(count)), [f"<{length}x{element}>"] * count
    body += (
        f"%r = stablehlo.concatenate {names}, dim = 0 : ({', '.join(types)}) -> <{expected.size}x{element}>"
    )
    check(body, arguments, expected.ravel().astype(np.int32 if element == "i32" else expected.dtype))


def test_integer_arithmetic(check):
    expected = {"addi": A + B, "subi": A - B, "muli": A * B, "andi": A & B, "ori": A | B, "xori": A ^ B}
    expected |= {
        "divsi": np.trunc(A / B).astype(int),
        "remsi": np.fmod(A, B),
        "floordivsi": A // B,
        "ceildivsi": -(-A // B),
    }
    expected |= {"divui": UA // UB, "remui": UA % UB, "ceildivui": UA // UB + (UA % UB != 0)}
    expected |= {"maxsi": np.maximum(A, B), "minsi": np.minimum(A, B)}
    expected |= {"maxui": np.maximum(UA, UB), "minui": np.minimum(UA, UB)}
    statements = {f"arith.{name} %a, %b : <20xi32>": values for name, values in expected.items()}
    statements["arith.shli %a, %c overflow<nsw> : <20xi32>"] = A << 3
    statements |= {"arith.shrsi %a, %c : <20xi32>": A >> 3, "arith.shrui %a, %c : <20xi32>": UA >> 3}
    check_each(check, statements, [A, B, np.full_like(A, 3)])


def test_comparisons(check):
    cases = {name: compare(A, B) for name, compare in EQUALITIES.items()}
    cases |= {f"s{name}": compare(A, B) for name, compare in ORDERS.items()}
    cases |= {f"u{name}": compare(UA, UB) for name, compare in ORDERS.items()}
    check_each(check, {f"arith.cmpi {name}, %a, %b : <20xi32>": it for name, it in cases.items()}, [A, B])
    unordered = np.isnan(P + Q)
    cases = {"ord": ~unordered, "uno": unordered, "true": np.ones(9, bool), "false": np.zeros(9, bool)}
    for name, compare in (ORDERS | EQUALITIES).items():
        cases |= {f"o{name}": compare(P, Q) & ~unordered, f"u{name}": compare(P, Q) | unordered}
    check_each(check, {f"arith.cmpf {name}, %a, %b : <9xf32>": it for name, it in cases.items()}, [P, Q])


def test_float_arithmetic(check):
    expected = {"addf": P + Q, "subf": P - Q, "mulf": P * Q, "divf": P / Q, "remf": np.fmod(P, Q)}
    expected |= {"maximumf": np.maximum(P, Q), "maxnumf": np.fmax(P, Q), "minnumf": np.fmin(P, Q)}
    statements = {f"arith.{name} %a, %b fastmath<contract> : <9xf32>": it for name, it in expected.items()}
    statements |= {"math.ceil %a : <9xf32>": np.ceil(P), "math.exp %a : <9xf32>": np.exp(P)}
    statements["arith.constant dense<2.0> : <9xf32>"] = np.full_like(P, 2)
    statements["arith.select %c, %a, %b : <9xi1>, <9xf32>"] = np.where(P < 0, P, Q)
    statements["arith.sitofp %c : <9xi1> to <9xf32>"] = -np.float32(P < 0)
    check_each(check, statements, [P, Q, P < 0])


def test_casts(check):
    small, real = A.astype(np.int8), np.float32(A * 0.7)
    statements = {
        "arith.extsi %a : <20xi8> to <20xi32>": small,
        "arith.extui %a : <20xi8> to <20xi32>": small.view(np.uint8),
    }
    statements["arith.fptosi %b : <20xf32> to <20xi32>"] = real.astype(np.int32)
    statements["arith.bitcast %b : <20xf32> to <20xi32>"] = real.view(np.int32)
    check_each(check, statements, [small, real])
    check("%r = arith.trunci %a : <20xi32> to <20xi1>", [A], A % 2 == 1)


def test_sizes_pass_through_tensors_shapes_and_floats(check):
    body = """%zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %half = arith.constant 0.5 : f32
        %x = tensor.cast %a : <4x6xf32> to <?x?xf32>
        %rows = tensor.dim %x, %zero : <?x?xf32>
        %shape = shape.shape_of %x : <?x?xf32> -> <2xindex>
        %columns = tensor.extract %shape[%one] : <2xindex>
        %count = shape.num_elements %shape : <2xindex> -> index
        %0 = arith.index_cast %columns : index to i64
        %1 = arith.sitofp %0 : i64 to f32
        %2 = arith.mulf %1, %half : f32
        %3 = arith.fptosi %2 : f32 to i64
        %three = arith.index_cast %3 : i64 to index
        %eight = arith.divui %count, %three : index
        %flat = tensor.collapse_shape %x [[0, 1]] : <?x?xf32> into <?xf32>
        %cube = tensor.expand_shape %flat [[0, 1, 2]] output_shape [%rows, 2, %three]
            : <?xf32> into <?x2x?xf32>
        %wanted = tensor.from_elements %eight, %three : <2xindex>
        %y = tensor.reshape %cube(%wanted) : (<?x2x?xf32>, <2xindex>) -> <?x?xf32>
        %row = shape.const_shape [3] : <1xindex>
        %fits = shape.cstr_broadcastable %wanted, %row : <2xindex>, <1xindex>
        %sum = shape.assuming %fits -> (<?x?xf32>) {
          %both = shape.broadcast %row, %wanted : <1xindex>, <2xindex> -> <2xindex>
          %halves = tensor.splat %half[%three] : <?xf32>
          %4 = stablehlo.dynamic_broadcast_in_dim %halves, %both, dims = [1]
              : (<?xf32>, <2xindex>) -> <?x?xf32>
          %5 = stablehlo.add %y, %4 : <?x?xf32>
          shape.assuming_yield %5 : <?x?xf32>
        }
        %r = tensor.cast %sum : <?x?xf32> to <8x3xf32>"""
    check(body, [X], X.reshape(8, 3) + 0.5)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "%0 = shape.cstr_broadcastable %s, %t : <2xindex>, <1xindex>",
            r"\[4, 6\], \[4\]\] cannot be broadcast",
        ),
        ("%0 = shape.cstr_eq %s, %t : <2xindex>, <1xindex>", "must be equal"),
        ('%0 = shape.cstr_require %no, "rows must be odd"', "rows must be odd"),
        ('cf.assert %no, "rows must be odd"', "rows must be odd"),
    ],
)
def test_a_broken_constraint_is_an_error(form, statement, message):
    source = f"""func.func @main(%a: <4x6xf32>) {{
        %s = shape.shape_of %a : <4x6xf32> -> <2xindex>
        %t = shape.const_shape [4] : <1xindex>
        %no = arith.constant false
        {statement}
        return }}"""
    with pytest.raises(Exception, match=message):
        execute(written_as(form, source), [X])


def test_operations_that_only_mhlo_has(check):
    body = """%0 = mhlo.copy %a : <4x6xf32>
        %1 = mhlo.erf %0 : <4x6xf32>
        %2 = mhlo.negate %1 : <4x6xf32>
        %r:2 = mhlo.topk(%2, k = 2, largest = false) : <4x6xf32> -> (<4x2xf32>, <4x2xi32>)"""
    check(body, [X], np.sort(-scipy.special.erf(X))[:, :2], np.argsort(-X)[:, :2].astype(np.int32))


def test_resources_are_read_whatever_their_alignment(form):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    source = f"""func.func @main() -> (<3xi8>, <2x3xf32>) {{
        %0 = arith.constant dense_resource<odd> : <3xi8>
        %1 = stablehlo.constant dense_resource<aligned> : <2x3xf32>
        return %0, %1 : <3xi8>, <2x3xf32> }}
        {{-# dialect_resources: {{ builtin: {{
            odd: "0x01000000010203", aligned: "0x10000000{values.tobytes().hex()}" }} }} #-}}"""
    odd, aligned = execute(written_as(form, source), [])
    assert (odd.tolist(), aligned.tolist()) == ([1, 2, 3], values.tolist())
