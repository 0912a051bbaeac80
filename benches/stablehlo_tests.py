#!/usr/bin/env python3
"""Run StableHLO's test programs on the `vulkan` platform, against the results that they state.

FOLDER is `stablehlo/testdata` in StableHLO's repository, or its `quantized` folder. A program there holds its
inputs as constants, which the compiler would fold, so it is rewritten to take them as arguments.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

os.environ |= {"JAX_PLATFORMS": "cpu,vulkan", "JAX_ENABLE_X64": "1"}

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir
from jaxlib import xla_client

import isolated_cases
from tolerance import compare

#: The quantized programs' check. Unlike the others, it takes the expected value first.
EXACT_CHECK = "check.eq"


class Check(NamedTuple):
    actual: Any
    expected: Any
    is_exact: bool


def parse(text: str) -> Any:
    # Some files hold many modules, of which only one has a `main`.
    (source,) = (part for part in text.split("// -----") if "@main(" in part)
    if "!quant." not in source:
        return ir.Module.parse(source)
    # JAX's context has no quant dialect until StableHLO's own reader loads it.
    artifact = stablehlo.serialize_portable_artifact_str(source, stablehlo.get_current_version())
    return stablehlo.deserialize_portable_artifact(ir.Context.current, artifact)


class Program:
    """A parsed test without its checks and its `return`. Each rewrite changes it, so it serves for one."""

    def __init__(self, text: str) -> None:
        self.module = parse(text)
        self.main = ir.SymbolTable(self.module.operation)["main"]
        self.body: Any = self.main.regions[0].blocks[0]
        self.checks = self.take_checks()
        self.inputs = self.find_inputs()

    def take_checks(self) -> list[Check]:
        *operations, terminator = self.body.operations
        terminator.erase()
        checks = []
        for operation in operations:
            target = operation.call_target_name.value if operation.name == "stablehlo.custom_call" else ""
            if target.startswith("check."):
                is_exact = target == EXACT_CHECK
                actual, expected = reversed(operation.operands) if is_exact else operation.operands
                checks.append(Check(actual, expected, is_exact))
                operation.erase()
        assert checks, "the program checks nothing"
        return checks

    def find_inputs(self) -> list[Any]:
        """The results of `@inputs` or, where there is no such function, the constants."""
        sources = [op for op in self.body if op.name == "func.call" and op.callee.value == "inputs"]
        sources = sources or [op for op in self.body if op.name == "stablehlo.constant"]
        expected = [check.expected for check in self.checks]
        return [value for op in sources for value in op.results if value not in expected]

    def giving_its_data(self) -> str:
        """A module that returns the inputs and then the expected values."""
        return self.returning(self.inputs + [check.expected for check in self.checks])

    def taking_its_inputs(self) -> str:
        """A module that takes the inputs and returns the values that the checks are about."""
        arguments = {value: self.body.add_argument(value.type, value.location) for value in self.inputs}
        for value, argument in arguments.items():
            value.replace_all_uses_with(argument)
        return self.returning([arguments.get(check.actual, check.actual) for check in self.checks])

    def returning(self, values: list[Any]) -> str:
        with ir.InsertionPoint(self.body):
            func.ReturnOp(values)
        for operation in reversed(list(self.body)[:-1]):
            if not any(list(result.uses) for result in operation.results):
                operation.erase()
        signature = ir.FunctionType.get(self.body.arguments.types, [value.type for value in values])
        self.main.attributes["function_type"] = ir.TypeAttr.get(signature)
        if "res_attrs" in self.main.attributes:
            del self.main.attributes["res_attrs"]
        return str(self.module)


def run(platform: str, text: str, arguments: list[np.ndarray]) -> list[np.ndarray]:
    device = jax.devices(platform)[0]
    executable = device.client.compile_and_load(text, [device], xla_client.CompileOptions())
    return [np.array(result) for result in executable.execute(jax.device_put(arguments, device))]


def check(path: Path) -> None:
    text = path.read_text()
    with mlir.make_ir_context(), ir.Location.unknown():
        program = Program(text)
        computing, decoding = program.taking_its_inputs(), Program(text).giving_its_data()
    data, count = run("cpu", decoding, []), len(program.inputs)
    results = run("vulkan", computing, data[:count])
    for stated, got, want in zip(program.checks, results, data[count:], strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if stated.is_exact:
            np.testing.assert_array_equal(got, want)
            assert got.tobytes() == want.tobytes(), "a zero or a NaN has other bits"
        else:
            compare(path.stem, got, want)


def group(name: str) -> str:
    """A file's name up to its first element type."""
    return re.split(r"_(?:bool|b?float|complex|u?int|qi)\d*(?:_|$)", name)[0]


def main() -> int:
    parser = isolated_cases.argument_parser(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    paths = {path.stem: path for path in sorted(options.folder.glob("*.mlir"))}
    if not paths:
        parser.error(f"{options.folder} holds no .mlir file")
    jax.devices("vulkan")  # fail at once, and with its own message, if the plugin does not load
    return isolated_cases.run(options, {name: group(name) for name in paths}, lambda name: check(paths[name]))


if __name__ == "__main__":
    sys.exit(main())
