"""Fills fuzz/corpus from the programs that `make test` dumped, and from the tests' own files."""

import contextlib
import hashlib
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
from jax._src.compiler import get_compile_options
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo

ROOT = Path(__file__).parent.parent
LARGEST = 8000


def programs(dump: Path) -> Iterator[tuple[str, bytes]]:
    def as_text(source: bytes) -> Iterator[tuple[str, bytes]]:
        return ((target, source) for target in ("text", "compiler", "device"))

    every_operation = ROOT / "tests/core/programs"
    for path in every_operation.glob("*.mlir"):
        yield from as_text(path.read_bytes())
    yield from (("bytecode", path.read_bytes()) for path in every_operation.glob("*.bc"))
    context = make_ir_context()
    for path in dump.glob("*/source.*"):
        source = path.read_bytes()
        if path.suffix == ".mlirbc" and len(source) <= LARGEST:
            yield "bytecode", source
            # Some tests send bytecode that is newer than jaxlib.
            with contextlib.suppress(ValueError):
                source = str(stablehlo.deserialize_portable_artifact(context, source)).encode()
        if len(source) <= LARGEST and not source.startswith(b"ML\xefR"):
            yield from as_text(source)


def small_gguf() -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        writer = gguf.GGUFWriter(file.name, "llama")
        writer.add_token_list(["a", "b"])
        writer.add_tensor("plain", np.zeros((2, 3), np.float16))
        writer.add_tensor("blocks", np.zeros((1, 18), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return Path(file.name).read_bytes()


def other_seeds() -> Iterator[tuple[str, bytes]]:
    yield from (("blob", path.read_bytes()) for path in (ROOT / "tests/golden").glob("*.blob"))
    for dtype in (np.bool_, np.int8, np.float16, np.float32, np.int64):
        tensors = {"a": np.zeros((2, 3), dtype), "b": np.zeros((), np.int32), "c": np.zeros((0, 2), dtype)}
        yield "weights", safetensors.numpy.save(tensors, {"format": "np"})
    yield "weights", small_gguf()
    yield "weights", b'{"metadata": {}, "weight_map": {"a": "weights"}}'
    yield "compile_options", get_compile_options(1, 1, np.zeros((1, 1), int)).SerializeAsString()
    for name in re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE):
        yield from (("compile_options", f"{name}={value}".encode()) for value in ("true", "0,2", "16M"))


if __name__ == "__main__":
    for target, seed in [*programs(Path(sys.argv[1])), *other_seeds()]:
        folder = ROOT / "fuzz/corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
