"""Writes operations.mlir as unversioned, oldest and newest bytecode. The newest needs JAX 0.12.1 or later."""

from pathlib import Path

from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

source = Path(__file__).with_name("operations.mlir")
with source.with_suffix(".unversioned.bc").open("wb") as file:
    mlir.ir.Module.parse(source.read_text(), mlir.make_ir_context()).operation.write_bytecode(file)
for name, version in [("oldest", "1.0.0"), ("newest", "1.24.0")]:
    bytecode = stablehlo.serialize_portable_artifact_str(source.read_text(), version)
    source.with_suffix(f".{name}.bc").write_bytes(bytecode)
