"""A program links the installed archive, and then needs no libvkpjrt.so."""

import pytest

from helpers import ROOT, run

FIRST = ROOT / "examples/c/first.c"


def with_pkg_config(prefix, folder):
    found = run("pkg-config", "--cflags", "--libs", "vkpjrt-static", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    run("cc", FIRST, *found.stdout.split(), "-o", folder / "first")


def with_cmake(prefix, folder):
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(first C)
        find_package(vkpjrt REQUIRED)
        add_executable(first {FIRST})
        target_link_libraries(first vkpjrt::static)
    """)
    run("cmake", "-S", folder, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


@pytest.mark.parametrize("link", [with_pkg_config, with_cmake])
def test_linking_the_archive(link, prefix, tmp_path):
    if not (prefix / "lib/libvkpjrt.a").exists():
        pytest.skip("the archive is not built: add `-p vkpjrt -p vkpjrt-static` to `cargo build`")
    link(prefix, tmp_path)
    assert "vkpjrt" not in run("readelf", "-d", tmp_path / "first").stdout
    assert run(tmp_path / "first").stdout.startswith("1 4 9 16")
