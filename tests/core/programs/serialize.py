"""Writes operations.mlir as the oldest and the newest bytecode that is read. Needs JAX 0.12.1 or later."""

from pathlib import Path

from jaxlib.mlir.dialects import stablehlo

source = Path(__file__).with_name("operations.mlir")
for name, version in [("oldest", "1.0.0"), ("newest", "1.24.0")]:
    bytecode = stablehlo.serialize_portable_artifact_str(source.read_text(), version)
    source.with_suffix(f".{name}.bc").write_bytes(bytecode)
