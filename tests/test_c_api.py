"""The library as a file, and the programs of c_tests/."""

import re

import pytest

import vkpjrt
from helpers import ROOT, driver, run

LINKED = ["arguments", "blobs", "entries", "files", "mapping", "ownership", "sizes", "together"]
HEADER = ROOT / "include/vkpjrt.h"


def test_exports_exactly_the_header_and_the_pjrt_entry():
    declared = set(re.findall(r"\b(vkpjrt_\w+)\(", re.sub(r"//.*", "", HEADER.read_text())))
    exported = run(
        "nm", "-D", "--defined-only", "--format=just-symbols", vkpjrt.library_path()
    ).stdout.split()
    assert set(exported) == declared | {"GetPjrtApi"}


def test_links_only_the_c_runtime_and_has_a_soname():
    dynamic = run("readelf", "-d", vkpjrt.library_path()).stdout
    needed = set(re.findall(r"NEEDED.*\[([\w-]+)\.so", dynamic))
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {
        "libc",
        "libdl",
        "libgcc_s",
        "libm",
        "libpthread",
    }
    assert re.search(r"SONAME.*\[libvkpjrt\.so\.0\]", dynamic)


@pytest.mark.parametrize("language", ["c -std=c99", "c -std=c2x", "c++ -std=c++17"])
def test_the_header_is_strict(language):
    run(
        "cc",
        "-x",
        *language.split(),
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-pedantic-errors",
        "-Werror",
        HEADER,
    )


@pytest.mark.parametrize("name", LINKED)
def test_under_address_sanitizer(name, build, tmp_path):
    program = build(f"c_tests/{name}.c", "-fsanitize=address")
    # Leaks are checked on SwiftShader, whose own allocations are all freed.
    done = run(program, cwd=tmp_path, VK_INSTANCE_LAYERS=None, **driver("swiftshader"))
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize("staging", ["off", "on"])
@pytest.mark.parametrize("name", ["mapping", "ownership"])
def test_on_lavapipe(name, staging, build, tmp_path):
    transfer = "imports" if staging == "off" else "copies"
    program = build(f"c_tests/{name}.c", "-fsanitize=address")
    run(program, transfer, cwd=tmp_path, VKPJRT_STAGING=staging, ASAN_OPTIONS="detect_leaks=0")


def test_opening_and_closing_the_library(build):
    program = build("c_tests/dlopen.c", "-fsanitize=address", linked=False)
    run(program, vkpjrt.library_path(), VK_INSTANCE_LAYERS=None, **driver("swiftshader"))


@pytest.mark.parametrize("name", ["mesa22", "mesa26", "swiftshader"])
def test_handles_may_be_freed_during_exit(name, build):
    assert run(build("c_tests/exit.c"), timeout=60, **driver(name)).stdout == "freed\n"


def test_handles_freed_during_exit_are_no_leak(build):
    run(build("c_tests/exit.c", "-fsanitize=address"), VK_INSTANCE_LAYERS=None, **driver("swiftshader"))


def test_aligned_weights_are_not_copied(build, tmp_path):
    done = run(build("c_tests/anonymous_memory.c"), cwd=tmp_path, VK_INSTANCE_LAYERS=None)
    assert "of the file" in done.stdout


def test_the_pjrt_table_from_c(build, pjrt_headers):
    program = build(
        "c_tests/pjrt.c", "-std=c11", "-fsanitize=address", "-isystem", pjrt_headers, linked=False
    )
    run(program, vkpjrt.library_path(), VK_INSTANCE_LAYERS=None, **driver("swiftshader"))
