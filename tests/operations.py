"""Runs one operation from StableHLO text. JAX would first rewrite many of them in simpler ones."""

import functools

import numpy as np
import pypjrt

import vkpjrt

# Each NumPy type's name in MLIR and its number in PJRT.
_TYPES = {"int64": ("i64", 5), "uint32": ("ui32", 8), "uint64": ("ui64", 9), "bfloat16": ("bf16", 13)}
_TYPES |= {"float16": ("f16", 10), "float32": ("f32", 11), "float64": ("f64", 12)}
_TYPES |= {"complex64": ("complex<f32>", 14), "complex128": ("complex<f64>", 15)}


def run_operation(name, *arguments, like=None, attributes="", prelude="", operands=()):
    """Gives one result of the first argument's type, or a list of results typed as the arrays in `like`.

    `prelude` may define more `operands`, which are pairs of a name and a type.
    """
    results = like or arguments[:1]
    given = [(f"%a{index}", _type_of(array)) for index, array in enumerate(arguments)]
    names, types = (", ".join(column) for column in zip(*given, *operands, strict=True))
    result_types = ", ".join(map(_type_of, results))
    source = f"""func.func @main({", ".join(map(": ".join, given))}) -> ({result_types}) {{
        {prelude}
        %r:{len(results)} = "{name}"({names}) {{{attributes}}} : ({types}) -> ({result_types})
        return {", ".join(f"%r#{index}" for index in range(len(results)))} : {result_types}
    }}"""
    with _client().compile(source) as executable, _client().device() as device:
        buffers = [
            _client().buffer_from_host(bytearray(x.tobytes()), _TYPES[x.dtype.name][1], x.shape, device)
            for x in arguments
        ]
        outputs = [
            np.frombuffer(output.to_host(), array.dtype).reshape(array.shape)
            for output, array in zip(executable(*buffers), results, strict=True)
        ]
    return outputs if like else outputs[0]


@functools.cache
def _client():
    return pypjrt.Client.create(vkpjrt.library_path())


def _type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{_TYPES[array.dtype.name][0]}>"
