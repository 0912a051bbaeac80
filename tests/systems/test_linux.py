"""The builds for Linux with an old glibc: x86-64 as it is, and arm64 under qemu."""

import json
import sys
import zipfile
from pathlib import Path

import pytest

import cross
import releases
from helpers import ROOT, run
from releases import C_TESTS, HOURS, release, tool
from test_wheel import OLDEST_JAX, newest_python

QEMU = ROOT / "scripts/on-arm.sh"
OUTSIDE = dict.fromkeys(["PYTHONPATH", "VKPJRT_LIBRARY", "JAX_PLATFORMS", "VK_INSTANCE_LAYERS"])


@pytest.fixture(scope="module")
def arm():
    tool("arm-drivers")
    return release("linux-aarch64")


@pytest.mark.parametrize("name", ["linux-x86_64", "linux-aarch64"])
def test_auditwheel_accepts_the_tag(name):
    shown = run(tool("inspectors") / "python/bin/auditwheel", "show", release(name).wheel).stdout
    tag = cross.SYSTEMS[name].wheel_platform
    assert f'consistent with the following platform tag: "{tag}"' in " ".join(shown.split())


def test_the_wheel_needs_no_rust_and_runs_the_chat_under_the_oldest_jax_and_the_newest(tmp_path):
    run(newest_python(), "-m", "venv", tmp_path / "environment")
    python = tmp_path / "environment/bin/python"

    def install(*packages):
        return run(python, "-m", "pip", "install", "--no-compile", *packages, **OUTSIDE, PATH="/usr/bin:/bin")

    def check_chat():
        releases.check_chat([python], tmp_path, **OUTSIDE)
        return run(python, "-c", "import jax; print(jax.__version__)", **OUTSIDE).stdout.strip()

    chat_needs = ("huggingface_hub", "jinja2", "safetensors", "tokenizers>=1,<2")
    install(release("linux-x86_64").wheel, f"jax=={OLDEST_JAX}", *chat_needs)
    assert "driver identity" in run(python.with_name("vkpjrt"), "devices", **OUTSIDE).stdout
    assert check_chat() == OLDEST_JAX
    if "Successfully installed" not in install("--upgrade", "jax").stdout:
        pytest.skip(f"passed under JAX {OLDEST_JAX}; a newer JAX needs a newer Python than {sys.version}")
    assert check_chat() != OLDEST_JAX


@pytest.mark.parametrize("name", C_TESTS)
def test_the_c_tests_on_arm(name, arm, tmp_path):
    flags = ("-lvkpjrt", f"-Wl,-rpath,{arm.prefix}/lib")
    program = releases.compile_c(
        "aarch64-linux-gnu", arm.prefix, f"c_tests/{name}.c", tmp_path / "test", *flags
    )
    done = run(QEMU, program, *(["imports"] if name == "mapping" else []), cwd=tmp_path, timeout=HOURS)
    assert done.stdout + done.stderr == ""


def test_the_device_check_on_arm(arm, tmp_path):
    command = (
        arm.prefix / "bin/vkpjrt",
        "check",
        "--json",
        "--no-speed",
        "--in-process",
        "--only=type",
        "--only=odd",
        "--only=causal",
        "--only=30x500",
    )
    report = json.loads(run(QEMU, *command, cwd=tmp_path, timeout=HOURS).stdout)
    assert report["passed"] > 10 and report["failures"] == []


def test_the_wheel_runs_jax_on_arm(arm, tmp_path):
    # Python reads the .pth files of the user's site, and not those of PYTHONPATH.
    zipfile.ZipFile(arm.wheel).extractall(tmp_path / "lib/python3.13/site-packages")
    python, programs = tool("arm-drivers") / "usr/bin/python3", Path(__file__).with_name("jax_programs.py")
    done = run(
        QEMU, python, programs, timeout=HOURS, PYTHONUSERBASE=tmp_path, PYTHONPATH=tool("arm-packages")
    )
    assert "programs agree" in done.stdout
