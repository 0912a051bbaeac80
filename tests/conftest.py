"""Puts JAX on the platform "vulkan", and fails a test on any message from the validation layer."""

import os

import pytest

import vkpjrt

os.environ.setdefault("JAX_PLATFORMS", "vulkan,cpu")
pytest.register_assert_rewrite("helpers")

import jax  # noqa: E402 (JAX reads JAX_PLATFORMS on import)

from helpers import ROOT, has_validation_message, run  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The layer writes to the process's standard output, which pytest captures."""
    report = yield
    output = "".join(text for title, text in report.sections if title.endswith(call.when))
    if not report.failed and has_validation_message(output):
        report.outcome = "failed"
        report.longrepr = "the validation layer reported a fault: see the captured output"
    return report


@pytest.fixture
def x64():
    """Turns on JAX's 64-bit types for one test."""
    with jax.enable_x64(True):
        yield


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    """Makes the test's own folder the current one."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """A C install of the library under test, outside the checkout."""
    folder = tmp_path_factory.mktemp("prefix")
    run(ROOT / "scripts/install.sh", os.path.dirname(vkpjrt.library_path()), folder)
    return folder


@pytest.fixture
def build(prefix, tmp_path):
    """Compiles a C or C++ file against the install, through pkg-config, and gives the program."""

    def build(source, *flags, linked=True):
        compiler = ("c++", "-std=c++17") if source.endswith(".cpp") else ("cc", "-std=c99")
        query = ("--cflags", "--libs") if linked else ("--cflags",)
        found = run("pkg-config", *query, "vkpjrt", PKG_CONFIG_PATH=prefix / "lib/pkgconfig").stdout.split()
        strict = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-g", "-pthread")
        program = tmp_path / "program"
        run(
            *compiler,
            *strict,
            *flags,
            ROOT / source,
            *found,
            f"-Wl,-rpath,{prefix}/lib",
            "-ldl",
            "-o",
            program,
        )
        return program

    return build


@pytest.fixture
def pjrt_headers():
    """The folder with XLA's own headers."""
    return os.environ.get("VKPJRT_TEST_PJRT_HEADERS") or pytest.skip("VKPJRT_TEST_PJRT_HEADERS is not set")
