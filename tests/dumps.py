"""Reads what the compiler chose for a function, so that a test can assert the path that it took."""

import json
import os
import re
import tempfile
from pathlib import Path

import jax

from command_line import PROGRAM
from helpers import run


class Dump:
    """Compiles with the command, under this process's settings and driver."""

    def __init__(self, program, *arguments):
        """The program is a function of the arguments, or StableHLO text."""
        text = program if isinstance(program, str) else jax.jit(program).lower(*arguments).as_text()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "program.mlir").write_text(text)
            run(PROGRAM, "compile", "program.mlir", "-o", "blob", cwd=folder, VKPJRT_DUMP_DIR=folder)
            (plan,) = Path(folder).glob("*/plan.txt")
            self.plan = plan.read_text()
            #: What each pass made, by its name.
            self.passes = {path.stem[3:]: path.read_text() for path in plan.parent.glob("[0-9]*.txt")}
            labels = re.findall(r"// (.*)", self.plan)
            #: The template and configuration of each dispatch, or of each member of a bundle.
            self.kernels = [kernel for label in labels for kernel in re.findall(r" by ([^&]*)", label)]
            self.spirv = [path.read_bytes() for path in sorted(plan.parent.glob("*.spv"))]
            target = json.loads(plan.with_name("target.json").read_text())
        self.capabilities = target["capabilities"]
        family = os.environ.get("VKPJRT_SCHEDULE", "auto")
        self.is_gpu_family = target["architecture"] != "Cpu" if family == "auto" else family == "gpu"

    def assert_kernels(self, *patterns):
        assert len(self.kernels) == len(patterns), self.kernels
        assert all(map(re.match, patterns, self.kernels)), self.kernels

    def disassembly(self, kernel):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(self.spirv[kernel])
            return run("spirv-dis", file.name).stdout
