"""Release 1's header and PJRT table, through the files of release_1/. Those never change: fix the library."""

import re

import pytest

from helpers import ROOT, run

KEPT = ROOT / "tests/release_1"
OLD, NEW = (re.sub(r"//.*", "", (folder / "vkpjrt.h").read_text()) for folder in (KEPT, ROOT / "include"))
# The sanitizer sees any access past the end of a struct that has grown since. Lavapipe itself leaks.
SANITIZED = {"ASAN_OPTIONS": "detect_leaks=0"}


def constants(header):
    return dict(re.findall(r"(VKPJRT_\w+) = (\d+),", header))


def structs(header):
    found = re.findall(r"typedef struct \{(.*?)\} (\w+);", header, re.DOTALL)
    return {name: [" ".join(member.split()) for member in body.split(";")[:-1]] for body, name in found}


def prototypes(header):
    return re.findall(r"^\w[\w *]*\bvkpjrt_\w+\([^;]*;", header, re.MULTILINE)


def test_constants_keep_their_values():
    assert len(constants(OLD)) == 63
    assert constants(OLD).items() <= constants(NEW).items()


def test_only_structs_with_a_size_grow_and_only_at_the_end():
    assert len(structs(OLD)) == 10
    for name, members in structs(OLD).items():
        may_grow = members[0] == "size_t struct_size"
        assert structs(NEW)[name][: len(members) if may_grow else None] == members


def test_functions_keep_their_types(tmp_path):
    """C lets a function be declared twice only with the same type."""
    assert len(prototypes(OLD)) == 56
    source = tmp_path / "both.c"
    source.write_text("\n".join(["#include <vkpjrt.h>", *prototypes(OLD)]))
    run("cc", "-std=c99", "-fsyntax-only", "-Werror", "-I", ROOT / "include", source)


def test_the_application_calls_every_function():
    declared, called = (
        set(re.findall(r"\b(vkpjrt_\w+)\(", text)) for text in (OLD, (KEPT / "application.c").read_text())
    )
    assert called == declared


@pytest.mark.parametrize("header", ["tests/release_1", "include"])
def test_the_application_runs(header, build, tmp_path):
    """With release 1's header it is the binary that was shipped, and with today's it has been built again."""
    program = build("tests/release_1/application.c", "-fsanitize=address", "-I", ROOT / header)
    assert "[libvkpjrt.so.0]" in run("readelf", "-d", program).stdout
    done = run(program, cwd=tmp_path, **SANITIZED)
    assert (done.stdout, done.stderr) == ("done\n", "")


def test_the_pjrt_host_runs(build, pjrt_headers):
    program = build(
        "tests/release_1/pjrt_host.c", "-std=gnu11", "-fsanitize=address", "-isystem", pjrt_headers
    )
    assert run(program, ROOT / "tests/golden/format-1-pjrt.blob", **SANITIZED).stdout == "done\n"
