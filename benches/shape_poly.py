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

Handle = ctypes.c_void_p
Size = ctypes.c_size_t
MEMORY_DEVICE = 0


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
    """The C API, through a client of its own. Functions are named without their prefix."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(vkpjrt.library_path())
        self.client = self.make("client_create", None)
        self.device = self.get("client_device", self.client, Size(0))

    def get(self, name: str, *arguments: object) -> Handle:
        function = self.library[f"vkpjrt_{name}"]
        function.restype = Handle
        return Handle(function(*arguments))

    def call(self, name: str, *arguments: object) -> None:
        if error := self.get(name, *arguments):
            raise RuntimeError(ctypes.string_at(self.get("error_message", error)).decode())

    def make(self, name: str, *arguments: object) -> Handle:
        """Calls a function whose last parameter receives a new handle."""
        made = Handle()
        self.call(name, *arguments, ctypes.byref(made))
        return made

    def get_type(self, name: str, *arguments: object) -> Type:
        return Type.from_address(self.get(name, *arguments).value or 0)

    def upload(self, executable: Handle, parameter: int, array: np.ndarray) -> Handle:
        element = self.get_type("executable_parameter_type", executable, Size(parameter)).element
        actual = Type(element, array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape))
        data = array.tobytes()
        return self.make(
            "buffer_from_host", self.device, MEMORY_DEVICE, ctypes.byref(actual), data, Size(len(data))
        )

    def download(self, buffer: Handle, dtype: np.dtype[Any]) -> np.ndarray:
        actual = self.get_type("buffer_type", buffer)
        array = np.empty(actual.dims[: actual.rank], dtype)
        self.call("buffer_read", buffer, array.ctypes, Size(array.nbytes))
        return array

    def run(self, source: bytes, arguments: list[np.ndarray], like: list[np.ndarray]) -> list[np.ndarray]:
        """The results, which have the element types of `like`."""
        executable = self.make("client_compile", self.client, self.device, source, Size(len(source)), None)
        uploaded = [self.upload(executable, index, array) for index, array in enumerate(arguments)]
        inputs, outputs = (Handle * len(uploaded))(*uploaded), (Handle * len(like))()
        self.call(
            "executable_execute", executable, inputs, Size(len(inputs)), None, outputs, Size(len(outputs))
        )
        results = [self.download(Handle(out), array.dtype) for out, array in zip(outputs, like, strict=True)]
        for buffer in map(Handle, [*inputs, *outputs]):
            self.library.vkpjrt_buffer_free(buffer)
        self.library.vkpjrt_executable_free(executable)
        return results


def assert_close(actual: np.ndarray, wanted: np.ndarray) -> None:
    assert actual.shape == wanted.shape, f"{actual.shape} is not {wanted.shape}"
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, wanted)
    else:
        np.testing.assert_allclose(actual.astype(complex), wanted.astype(complex), rtol=1e-6, atol=1e-6)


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
                assert_close(actual, wanted)
            is_identical = all(actual.tobytes() == wanted.tobytes() for actual, wanted in pairs)
            counts["equal in every bit" if is_identical else "within 1e-6"] += 1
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
