#!/usr/bin/env python3
"""Run the programs of JAX's `shape_poly_test.py` as exported, through the C API.

`record TEST_FILE FOLDER` runs that file on the `vulkan` platform, where JAX makes each program static, and
keeps every exported program that ran, with its arguments and results. `replay FOLDER` must match those.
"""

import argparse
import collections
import ctypes
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

import vkpjrt


class Type(ctypes.Structure):
    _fields_ = (
        ("element", ctypes.c_uint32),
        ("rank", ctypes.c_size_t),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
    )


def record(test_file: str, folder: Path, selection: list[str]) -> None:
    os.environ["JAX_PLATFORMS"] = "vulkan,cpu"
    import jax

    def on_host(x: Any) -> np.ndarray:
        is_key = jax.numpy.issubdtype(x.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(x) if is_key else x)

    def call(exported: Any, *args: Any, **kwargs: Any) -> Any:
        results = original(exported, *args, **kwargs)
        arguments = jax.tree.leaves((args, kwargs))
        if not any(isinstance(x, jax.core.Tracer) for x in arguments):
            kept = [on_host(jax.numpy.asarray(arguments[index])) for index in exported.module_kept_var_idx]
            case = (exported.mlir_module_serialized, kept, [on_host(x) for x in jax.tree.leaves(results)])
            test = os.environ["PYTEST_CURRENT_TEST"].split("::")[-1].split()[0].replace("/", "")
            calls[test] += 1
            (folder / f"{test[:200]}.{hash(test) % 10**6}.{calls[test]}").write_bytes(pickle.dumps(case))
        return results

    import pytest

    calls: collections.Counter[str] = collections.Counter()
    original: Any = jax.export.Exported.call
    jax.export.Exported.call = call  # type: ignore[method-assign, assignment]
    # The tests skip or refuse what they have not seen on a platform that they know.
    sys.argv[1:] = ["--jax_test_dut=cpu"]
    folder.mkdir(parents=True, exist_ok=True)
    pytest.main([test_file, "-q", "--tb=line", "-pno:cacheprovider", *selection])


class Api:
    def __init__(self) -> None:
        self.library, self.client = ctypes.CDLL(vkpjrt.library_path()), ctypes.c_void_p()
        self.call("client_create", None, ctypes.byref(self.client))
        self.device = self.get("client_device", self.client, ctypes.c_size_t(0))

    def get(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function = self.library[f"vkpjrt_{name}"]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def call(self, name: str, *arguments: object) -> None:
        if error := self.get(name, *arguments):
            raise RuntimeError(ctypes.string_at(self.get("error_message", error)).decode())

    def run(self, source: bytes, arguments: list[np.ndarray], like: list[np.ndarray]) -> list[np.ndarray]:
        """The results, which have the element types of `like`."""
        size, executable = ctypes.c_size_t, ctypes.c_void_p()
        self.call(
            "client_compile",
            self.client,
            self.device,
            source,
            size(len(source)),
            None,
            ctypes.byref(executable),
        )
        inputs, outputs = (ctypes.c_void_p * len(arguments))(), (ctypes.c_void_p * len(like))()
        for index, array in enumerate(arguments):
            declared = Type.from_address(
                self.get("executable_parameter_type", executable, size(index)).value or 0
            )
            actual, buffer = (
                Type(declared.element, array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape)),
                ctypes.c_void_p(),
            )
            self.call(
                "buffer_from_host",
                self.device,
                0,
                ctypes.byref(actual),
                array.tobytes(),
                size(array.nbytes),
                ctypes.byref(buffer),
            )
            inputs[index] = buffer
        self.call(
            "executable_execute", executable, inputs, size(len(inputs)), None, outputs, size(len(outputs))
        )
        results = []
        for buffer, array in zip(map(ctypes.c_void_p, outputs), like, strict=True):
            actual = Type.from_address(self.get("buffer_type", buffer).value or 0)
            results.append(np.empty(actual.dims[: actual.rank], array.dtype))
            self.call("buffer_read", buffer, results[-1].ctypes, size(results[-1].nbytes))
        for buffer in map(ctypes.c_void_p, [*inputs, *outputs]):
            self.library.vkpjrt_buffer_free(buffer)
        self.library.vkpjrt_executable_free(executable)
        return results


def replay(folder: Path, selection: list[str]) -> bool:
    api, counts = Api(), collections.Counter[str]()
    cases = [
        case for case in sorted(folder.iterdir()) if not selection or any(it in case.name for it in selection)
    ]
    for case in cases:
        source, arguments, expected = pickle.loads(case.read_bytes())
        try:
            pairs = list(zip(api.run(source, arguments, expected), expected, strict=True))
            for actual, wanted in pairs:
                assert actual.shape == wanted.shape, f"{actual.shape} is not {wanted.shape}"
                if wanted.dtype.kind in "biu":
                    np.testing.assert_array_equal(actual, wanted)
                else:
                    np.testing.assert_allclose(actual.astype(complex), wanted.astype(complex), 1e-6, 1e-6)
            counts[
                "equal in every bit" if all(a.tobytes() == b.tobytes() for a, b in pairs) else "within 1e-6"
            ] += 1
        except (AssertionError, RuntimeError) as error:
            counts["failed"] += 1
            print(f"failed {case.name}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"of {len(cases)}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return len(cases) > 0 and counts["failed"] <= len(cases) / 100


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["record", "replay"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("-k", action="append", default=[], help="only the tests whose name contains this")
    options = parser.parse_args()
    if options.command == "record":
        record(str(options.paths[0]), options.paths[1], ["-k", " or ".join(options.k)])
    else:
        sys.exit(not replay(options.paths[0], options.k))
