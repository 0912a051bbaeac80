"""Builds the library and the command with cargo, and puts them in the wheel."""

import json
import shutil
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("cargo") is None:
            raise RuntimeError("building vkpjrt needs Rust: install it from https://rustup.rs")
        self._cargo("build", "--release", "--features=command")
        target = json.loads(self._cargo("metadata", "--no-deps", "--format-version=1"))["target_directory"]
        library = f"{target}/release/libvkpjrt.so"
        if version == "editable":
            shutil.copy(library, f"{self.root}/python/vkpjrt")
        else:
            build_data["force_include"][library] = "vkpjrt/libvkpjrt.so"
        build_data["shared_scripts"][f"{target}/release/vkpjrt"] = "vkpjrt"
        # A plain C library: tied to the platform, but to no version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def _cargo(self, *arguments: str) -> bytes:
        return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=self.root)
