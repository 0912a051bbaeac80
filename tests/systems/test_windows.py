"""The build for Windows, under Wine."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import command_line
import cross
import releases
from helpers import ROOT, run
from releases import C_TESTS, HOURS, release, tool

WINE = ROOT / "scripts/on-wine.sh"
TARGET = "x86_64-windows-gnu"
SQUARES = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.multiply %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@pytest.fixture(scope="module")
def prefix():
    tool("wine")
    return release(cross.WINDOWS.name).prefix


@pytest.fixture
def wine(prefix, tmp_path):
    def wine(*command, **options):
        return run(WINE, *command, cwd=tmp_path, timeout=HOURS, WINEPATH=prefix / "bin", **options)

    return wine


@pytest.fixture
def build(prefix, tmp_path):
    def build(source, output, *flags):
        return releases.compile_c(TARGET, prefix, source, tmp_path / output, *flags, "-lvkpjrt")

    return build


@pytest.fixture(scope="module")
def python(prefix):
    program, wheel = tool("windows-python") / "python.exe", release(cross.WINDOWS.name).wheel
    pip = (WINE, program, "-m", "pip", "--disable-pip-version-check")
    run(*pip, "uninstall", "--yes", "vkpjrt")
    assert "Successfully installed vkpjrt" in run(*pip, "install", "--no-index", wheel).stdout
    return WINE, program


def test_the_dll_exports_the_header_and_needs_only_windows(prefix):
    listed = releases.llvm("readobj", "--coff-exports", "--coff-imports", prefix / "bin/vkpjrt.dll")
    assert set(re.findall(r"Export {\n.*\n +Name: (\w+)", listed)) == releases.interface()
    needed = {name.lower() for name in re.findall(r"Import {\n +Name: (\S+)\.(?i:dll)", listed)}
    windows = {
        "advapi32",
        "bcryptprimitives",
        "combase",
        "kernel32",
        "ntdll",
        "ole32",
        "shell32",
        "ucrtbase",
        "userenv",
        "ws2_32",
    }
    assert "kernel32" in needed and {it for it in needed if not it.startswith("api-ms-win-")} <= windows


def test_the_rust_tests(prefix):
    cross.run_tests(cross.WINDOWS, WINE)


@pytest.mark.parametrize("name", C_TESTS)
def test_the_c_tests(name, build, wine):
    done = wine(build(f"c_tests/{name}.c", "test.exe"))
    assert done.stdout + done.stderr == ""


def test_handles_may_be_freed_by_an_exit_handler(build, wine):
    assert wine(build("c_tests/exit.c", "exit.exe")).stdout == "freed\n"


@pytest.mark.parametrize(
    ("function", "ending", "printed"),
    [
        ("start_work", "return", "freed\n"),
        ("start_work", "ExitProcess", "freed\n"),
        ("start_work_and_free", "unload", ""),
        ("open_the_cache_to_everybody", "return", ""),
    ],
)
def test_from_another_dll(function, ending, printed, build, wine):
    build("c_tests/windows.c", "user.dll", "-shared")
    host = build("c_tests/windows.c", "host.exe", "-DHOST")
    assert wine(host, function, ending, VKPJRT_DUMP_DIR=None).stdout == printed


def test_the_cmake_package(prefix, wine, tmp_path):
    compiler = ";".join(map(str, releases.c_compiler(TARGET)))
    options = (
        "-DCMAKE_SYSTEM_NAME=Windows",
        f"-DCMAKE_C_COMPILER={compiler}",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run(
        "cmake",
        "-S",
        ROOT / "examples/c",
        "-B",
        tmp_path,
        *options,
        "-DCMAKE_BUILD_TYPE=Debug",
        timeout=HOURS,
    )
    run("cmake", "--build", tmp_path, "--target", "first", timeout=HOURS)
    assert wine(tmp_path / "first.exe").stdout.startswith("1 4 9 16")


def test_the_cache_is_in_local_application_data(prefix, wine):
    shown = wine(prefix / "bin/vkpjrt.exe", "cache", "show", "--json", VKPJRT_CACHE_DIR=None)
    assert json.loads(shown.stdout)["directory"].endswith(r"\AppData\Local\vkpjrt\vkpjrt-programs")


def test_the_advice_for_a_missing_driver(prefix, wine):
    said = wine(prefix / "bin/vkpjrt.exe", "devices", status=3, WINEDLLOVERRIDES="vulkan-1=").stderr
    assert "from your GPU's maker" in said and "apt" not in said


def test_blobs_travel_both_ways(prefix, wine, tmp_path):
    def on_linux(*arguments):
        return run(command_line.PROGRAM, *arguments, cwd=tmp_path)

    def on_windows(*arguments):
        return wine(prefix / "bin/vkpjrt.exe", *arguments)

    # A constant this large is saved as an external tensor.
    factors, x = np.arange(4096, dtype=np.float32), np.arange(4096, dtype=np.float32) % 7
    (tmp_path / "größe.mlir").write_text(f"""func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {{
      %factors = stablehlo.constant dense<{factors.tolist()}> : tensor<4096xf32>
      %y = stablehlo.multiply %x, %factors : tensor<4096xf32>
      return %y : tensor<4096xf32>
    }}""")
    np.save(tmp_path / "x.npy", x)
    for saver, loader in [(on_linux, on_windows), (on_windows, on_linux)]:
        saved = json.loads(saver("compile", "größe.mlir", "-o", "模型.blob", "--json").stdout)
        loaded = json.loads(loader("run", "模型.blob", "x.npy", "-o", "y.npy", "--json").stdout)
        assert loaded["fingerprint"] == saved["fingerprint"]
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x * factors)
        (tmp_path / "y.npy").unlink()


def test_a_changed_driver_dll_loses_its_cache(prefix, wine, tmp_path):
    def inspect(policy):
        arguments = ("inspect", "saved.blob", "--set", f"cache_policy={policy}")
        return wine(prefix / "bin/vkpjrt.exe", *arguments).stdout

    (tmp_path / "program.mlir").write_text(SQUARES)
    wine(prefix / "bin/vkpjrt.exe", "compile", "program.mlir", "-o", "saved.blob")
    assert "another build" not in (before := inspect("auto"))
    # To a Windows program, this is the driver.
    driver = Path(
        os.environ.get("WINEPREFIX", tool("wine") / "prefix"), "drive_c/windows/system32/winevulkan.dll"
    )
    original = driver.read_bytes()
    try:
        driver.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
        assert "another build" in inspect("auto")
        assert inspect("trust_driver") == before
    finally:
        driver.write_bytes(original)
    assert inspect("auto") == before


def test_the_wheel_runs_jax(python, wine):
    assert "programs agree" in wine(python[1], Path(__file__).with_name("jax_programs.py")).stdout
    assert "driver identity" in wine(python[1].with_name("Scripts") / "vkpjrt.exe", "devices").stdout


def test_the_wheel_runs_the_chat(python, tmp_path):
    releases.check_chat(python, tmp_path)


def test_the_wheel_passes_a_sample_of_the_harnesses(python, wine, tmp_path):
    shutil.copytree(ROOT / "benches", tmp_path / "benches")
    printed = wine(
        python[1], "benches/harnesses.py", "--every=24", "--need=99", "--jobs=1", "--timeout=900"
    ).stdout
    print(printed)
    assert int(re.search(r"(\d+) passed", printed)[1]) >= 297
