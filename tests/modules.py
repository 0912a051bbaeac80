"""Runs MLIR modules through PJRT, in each of the forms that are read, without JAX in between."""

import functools
import io
import re

import numpy as np
import pypjrt
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

import vkpjrt
from helpers import assert_close

# Each NumPy type's name in MLIR and its number in PJRT.
TYPES = {
    "bool": ("i1", 1),
    "int8": ("i8", 2),
    "int16": ("i16", 3),
    "int32": ("i32", 4),
    "int64": ("i64", 5),
    "uint8": ("ui8", 6),
    "uint32": ("ui32", 8),
    "uint64": ("ui64", 9),
    "float16": ("f16", 10),
    "float32": ("f32", 11),
    "float64": ("f64", 12),
    "bfloat16": ("bf16", 13),
    "complex64": ("complex<f32>", 14),
    "complex128": ("complex<f64>", 15),
}
DTYPES = {code: name for name, (_, code) in TYPES.items()}


@functools.cache
def client():
    return pypjrt.Client.create(vkpjrt.library_path())


def check_body(form, body, arguments, *expected, **tolerances):
    """The body sees %a, %b, ... and ends by defining %r; `<4xf32>` is a tensor type."""
    expected = [np.asarray(array) for array in expected]
    parameters = ", ".join(
        f"%{name}: {type_of(array)}" for name, array in zip("abcde", arguments, strict=False)
    )
    values = ", ".join(f"%r#{index}" for index in range(len(expected)))
    types = ", ".join(map(type_of, expected))
    source = f"func.func @main({parameters}) -> ({types}) {{ {body}\n return {values} : {types} }}"
    for actual, wanted in zip(execute(written_as(form, source), arguments), expected, strict=True):
        assert_close(actual, wanted, **tolerances)


def written_as(form, source):
    """`form` is "text", "unversioned", "newest" or a version of StableHLO."""
    source = re.sub(r"(?<![\w>])<(?=([\d?]+x)*((u?i|f|complex<f)\d|index))", "tensor<", source)
    if form == "text":
        return source
    if form == "unversioned":
        bytecode = io.BytesIO()
        mlir.ir.Module.parse(source, mlir.make_ir_context()).operation.write_bytecode(bytecode)
        return bytecode.getvalue()
    return stablehlo.serialize_portable_artifact_str(
        source, stablehlo.get_current_version() if form == "newest" else form
    )


def type_of(array):
    """In the short form, without `tensor`."""
    return f"<{''.join(f'{size}x' for size in array.shape)}{TYPES[array.dtype.name][0]}>"


def execute(source, arguments):
    with client().compile(source) as executable:
        return call(executable, arguments)


def call(executable, arguments):
    with client().device() as device:
        buffers = [
            client().buffer_from_host(bytearray(x.tobytes()), TYPES[x.dtype.name][1], x.shape, device)
            for x in arguments
        ]
        return [
            np.frombuffer(out.to_host(), DTYPES[out.element_type]).reshape(out.dimensions)
            for out in executable(*buffers)
        ]
