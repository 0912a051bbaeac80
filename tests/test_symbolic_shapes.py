"""Programs from `jax.export` with symbolic shapes, run as exported and compared with JAX's CPU back end."""

import jax
import jax.numpy as jnp
import numpy as np
import pypjrt
import pytest
from jax import export, lax

from helpers import assert_close, random, run_on
from modules import execute, written_as


def exported(function, shapes, arguments, platforms=("vulkan",), **options):
    types = export.symbolic_args_specs(arguments, shapes, **options)
    return export.export(jax.jit(function, keep_unused=True), platforms=platforms)(*types)


def random_bits(x):
    return lax.rng_bit_generator(jnp.arange(4, dtype=jnp.uint32), x.shape)[1]


def pooled(x):
    rows = x.shape[0]
    return lax.reduce_window(x, -np.inf, lax.max, (rows // 2, 2), (2, 1), ((1, rows % 2), (0, 0)))


def convolved(x):
    return lax.conv(x[None, None], jnp.ones((1, 1, 2, 2)), (2, 2), "SAME")


def slice_from_data(x):
    return lax.dynamic_slice(x, (jnp.argmax(x[:, 0]), 1), (x.shape[0] // 2, 2))


def scanned(x):
    return lax.scan(lambda total, row: (total + row, total * jnp.ones(x.shape).sum()), x[0], x)[1]


# Each function, and the operation that its export must hold.
FUNCTIONS = {
    "dynamic_broadcast_in_dim": lambda x: x - x.mean(0),
    "dynamic_reshape": lambda x: x.reshape(2, -1),
    "dynamic_iota": lambda x: jnp.tril(x),
    "dynamic_pad": lambda x: jnp.pad(x, ((0, -x.shape[0] % 4), (1, 0))),
    "dynamic_gather": lambda x: x[:, jnp.array([3, 0])],
    "dynamic_conv": convolved,
    "real_dynamic_slice": lambda x: lax.slice_in_dim(x, 1, None, 2),
    "clamp": slice_from_data,
    "while": scanned,
    "dynamic_reduce_window": pooled,
    "dynamic_top_k": lambda x: lax.top_k(x.T, x.shape[0] // 2)[1],
    "dynamic_approx_top_k": lambda x: lax.approx_max_k(x.T, x.shape[0] // 2)[0],
    "indices_of_shape_operands": lambda x: lax.approx_max_k(x, 2)[0],
    "dynamic_rng_bit_generator": random_bits,
    "dot_general": lambda x: lax.ragged_dot(x, jnp.arange(24.0).reshape(2, 4, 3), jnp.array([1, 3])),
    "LuDecomposition": lambda x: lax.linalg.lu(x[:, None] * x[:, :, None] + 9 * jnp.eye(4))[0],
}


@pytest.mark.parametrize("operation", FUNCTIONS)
def test_a_program_runs_at_sizes_that_it_was_not_traced_with(operation):
    function = FUNCTIONS[operation]
    program = exported(function, "rows, 4", [random((8, 4))], constraints=["rows >= 4"])
    assert operation in program.mlir_module()
    for source, rows in [(program.mlir_module_serialized, 5), (program.mlir_module(), 6)]:
        x = random((rows, 4))
        assert_close(execute(source, [x])[0], run_on("cpu", function, x))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            [(4, 3), (5,)],
            r"Found inconsistency between dimension size args\[1\].shape\[0\] \(= 5\) .* \(= 4\)",
        ),
        ([(4, 5), (4,)], "Division had remainder 2 when computing the value of 'k'"),
        ([(9, 3), (9,)], "Input shapes do not match the symbolic shape constraint n <= 8"),
    ],
)
def test_a_broken_constraint_has_the_exporters_message(shapes, message):
    arguments = [random((4, 3)), random(4)]
    program = exported(lambda x, y: y @ x, ["n, 3 * k", "n"], arguments, constraints=["n <= 8"])
    with pytest.raises(pypjrt.errors.InvalidArgument, match=message):
        execute(program.mlir_module_serialized, [random(shape) for shape in shapes])


def test_a_program_that_was_lowered_but_not_exported_says_so():
    traced = jax.jit(jnp.sum).trace(jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32))
    with pytest.raises(pypjrt.errors.Unimplemented, match=r"the size `n` as a parameter.* `jax\.export`"):
        execute(traced.lower().as_text(), [])


@pytest.mark.parametrize("index", [0, 1])
def test_another_platforms_library_is_not_needed(index):
    x = random((3, 4, 4))
    x = x @ x.mT + np.eye(4, dtype=np.float32)
    program = exported(jnp.linalg.cholesky, "b, ...", [x], platforms=("cpu", "vulkan"))
    assert "lapack_" in program.mlir_module()
    assert_close(
        execute(program.mlir_module_serialized, [np.array(index, np.int32), x])[0], np.linalg.cholesky(x)
    )


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        (
            "stablehlo.dynamic_reshape %x, %next : (<?xf32>, <1xi32>) -> <?xf32>",
            "InvalidArgument",
            "cannot reshape",
        ),
        (
            "stablehlo.dynamic_iota %negative, dim = 0 : (<1xi32>) -> <?xf32>",
            "InvalidArgument",
            "-3 is not a size",
        ),
        ("stablehlo.dynamic_iota %y, dim = 0 : (<1xi32>) -> <?xf32>", "Unimplemented", "depends on the data"),
        (
            "stablehlo.dynamic_iota %huge, dim = 0 : (<1xi64>) -> <?xf32>",
            "ResourceExhausted",
            "over the limit",
        ),
        ("stablehlo.iota dim = 0 : <?xf32>", "InvalidArgument", "nothing gives the sizes"),
        (
            "stablehlo.real_dynamic_slice %x, %one, %next, %one : SLICE",
            "InvalidArgument",
            r"cannot slice \[1:4\]",
        ),
        (
            "stablehlo.real_dynamic_slice %x, %next, %one, %one : SLICE",
            "InvalidArgument",
            r"cannot slice \[4:1\]",
        ),
        ("stablehlo.real_dynamic_slice %x, %y, %next, %one : SLICE", "Unimplemented", "depends on the data"),
    ],
)
def test_sizes_that_do_not_fit_are_errors(statement, error, message):
    source = f"""func.func @main(%x: <?xf32>, %y: <1xi32>) -> <?xf32> {{
        %one = stablehlo.constant dense<1> : <1xi32>
        %huge = stablehlo.constant dense<5000000000> : <1xi64>
        %0 = stablehlo.get_dimension_size %x, dim = 0 : (<?xf32>) -> <i32>
        %size = stablehlo.reshape %0 : (<i32>) -> <1xi32>
        %next = stablehlo.add %size, %one : <1xi32>
        %negative = stablehlo.negate %size : <1xi32>
        %r = {statement.replace("SLICE", "(<?xf32>, <1xi32>, <1xi32>, <1xi32>) -> <?xf32>")}
        return %r : <?xf32> }}"""
    with pytest.raises(getattr(pypjrt.errors, error), match=message):
        execute(written_as("text", source), [random(3), np.ones(1, np.int32)])


@pytest.mark.parametrize(("start", "clamped"), [(-(2**31), 0), (2**31 - 1, 3), (1, 1)])
def test_a_slice_from_anywhere_stays_inside_its_operand(start, clamped):
    source = """func.func @main(%x: <?xf32>, %start: <1xi32>) -> <?xf32> {
        %two = stablehlo.constant dense<2> : <1xi32>
        %one = stablehlo.constant dense<1> : <1xi32>
        %limit = stablehlo.add %start, %two : <1xi32>
        %r = stablehlo.real_dynamic_slice %x, %start, %limit, %one
            : (<?xf32>, <1xi32>, <1xi32>, <1xi32>) -> <?xf32>
        return %r : <?xf32> }"""
    x = random(5)
    assert_close(
        execute(written_as("text", source), [x, np.array([start], np.int32)])[0], x[clamped : clamped + 2]
    )
