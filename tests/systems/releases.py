"""Each system's archive and wheel, as `make dist` makes them but unoptimised, and tools to test them."""

import functools
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

import cross
import dist
from helpers import ROOT, run
from options import DEFAULT_MODEL

HOURS = 4 * 3600
C_TESTS = ["arguments", "blobs", "entries", "files", "mapping", "ownership", "sizes"]
#: As Rust's build has them, so that Zig's C library is built once. Zig itself passes an unused argument.
ZIG_FLAGS = ("-g", "-fno-sanitize=all", "-Wno-unused-command-line-argument")
_FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Release:
    #: The unpacked archive.
    prefix: Path
    wheel: Path | None


def tool(name):
    if not (ROOT / f".tools/{name}.done").exists():
        pytest.skip(f"there is no .tools/{name}: see the messages of `make system-tools`")
    return ROOT / ".tools" / name


@functools.cache
def release(name):
    system, folder = cross.SYSTEMS[name], Path(_FOLDER.name, name)
    if reason := cross.obstacle(system):
        pytest.skip(reason)
    # With the tests, the dependencies get other features, and would be built twice.
    build = cross.build(system, False, *(["--tests"] if system == cross.WINDOWS else []))
    shutil.unpack_archive(dist.archive(system, build, folder), folder / "unpacked")
    (prefix,) = (folder / "unpacked").iterdir()
    return Release(prefix, dist.wheel(system, build, folder) if system.wheel_platform else None)


def c_compiler(target):
    return [tool("zig") / "bin/python", "-m", "ziglang", "cc", "-target", target, *ZIG_FLAGS]


def compile_c(target, prefix, source, output, *flags):
    strict = ("-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include", f"-L{prefix}/lib")
    # Zig builds its C library again for each working directory.
    run(*c_compiler(target), *strict, ROOT / source, *flags, "-o", output, cwd=ROOT, timeout=HOURS)
    return output


def llvm(name, *arguments):
    """LLVM's tools read every system's files."""
    programs = tool("cross-rust") / "lib/rustlib/x86_64-unknown-linux-gnu/bin"
    return run(programs / f"llvm-{name}", *arguments).stdout


def interface():
    """What a shared library must export."""
    header = re.sub(r"//.*", "", (ROOT / "include/vkpjrt.h").read_text())
    return {"GetPjrtApi", *re.findall(r"\b(vkpjrt_\w+)\(", header)}


def check_chat(python, folder, **variables):
    """`make run`'s model, outside the checkout, against JAX's CPU back end."""
    shutil.copytree(ROOT / "examples/chat", folder / "chat", dirs_exist_ok=True)
    model = snapshot_download(DEFAULT_MODEL, allow_patterns=["*.json", "model.safetensors"])
    arguments = ("chat/chat.py", "--model", model, "--check", "--tokens=6", "--positions=64", "Hello")
    done = run(*python, *arguments, cwd=folder, timeout=HOURS, **variables)
    assert "gives the same tokens" in done.stdout and "will not work" not in done.stderr
