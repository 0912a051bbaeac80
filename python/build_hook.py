"""Puts the library and the command in the wheel.

They are built with cargo, unless scripts/dist.py names a finished build and the platform that it is for.
"""

import json
import os
import shutil
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        this_platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        platform = os.environ.get("VKPJRT_WHEEL_PLATFORM", this_platform)
        build = os.environ.get("VKPJRT_WHEEL_BUILD") or self._build()
        if platform.startswith(("win", "mingw")):
            library, command = "vkpjrt.dll", "vkpjrt.exe"
        else:
            library, command = (
                "libvkpjrt.dylib" if platform.startswith("macosx") else "libvkpjrt.so",
                "vkpjrt",
            )
        if version == "editable":
            shutil.copy(f"{build}/{library}", f"{self.root}/python/vkpjrt")
        else:
            build_data["force_include"][f"{build}/{library}"] = f"vkpjrt/{library}"
        build_data["shared_scripts"][f"{build}/{command}"] = command
        # A plain C library: tied to the platform, but to no version of Python.
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def _build(self) -> str:
        if shutil.which("cargo") is None:
            raise RuntimeError("building vkpjrt needs Rust: install it from https://rustup.rs")
        self._cargo("build", "--release", "--features=command")
        target = json.loads(self._cargo("metadata", "--no-deps", "--format-version=1"))["target_directory"]
        return f"{target}/release"

    def _cargo(self, *arguments: str) -> bytes:
        return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=self.root)
