"""Every example runs as its first lines say, against a C install outside the checkout."""

import re
import sys

import numpy as np
import pytest

from helpers import ROOT, run

EXAMPLES = ROOT / "examples"
SQUARES = "1 4 9 16"


def test_c_with_pkg_config(build):
    assert run(build("examples/c/first.c")).stdout.startswith(SQUARES)


def test_c_with_cmake(prefix, tmp_path):
    run("cmake", "-S", EXAMPLES / "c", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "first").stdout.startswith(SQUARES)


def test_python_with_ctypes(prefix):
    done = run(sys.executable, "-I", "-S", EXAMPLES / "python/first_ctypes.py", prefix / "lib/libvkpjrt.so.0")
    assert done.stdout.strip() == SQUARES


def test_lua(prefix):
    assert run("luajit", EXAMPLES / "lua/first.lua", prefix).stdout.strip() == SQUARES


def test_gpt2_gives_the_same_tokens_in_jax_on_the_cpu_and_in_cpp(build, prefix, tmp_path):
    """Downloads DistilGPT-2, 350 MB, the first time."""
    in_jax = run(sys.executable, EXAMPLES / "gpt2/generate.py", "--tokens=12", "--check").stdout
    assert "tokens per second" in in_jax

    run(sys.executable, EXAMPLES / "gpt2/export.py", tmp_path / "exported", "--positions=32")
    host = build("examples/cpp/gpt2.cpp", linked=False)
    in_cpp = run(host, prefix / "lib/libvkpjrt.so.0", tmp_path / "exported", 12).stdout

    jax_tokens, cpp_tokens = (output.rpartition(":")[2].split() for output in (in_jax, in_cpp))
    assert len(jax_tokens) == 12
    assert cpp_tokens == jax_tokens


@pytest.mark.slow
@pytest.mark.parametrize("name", ["flax_optax", "keras_fit", "pytorch_torchax", "resnet"])
def test_frameworks(name):
    """Each compares its own result with the CPU's."""
    output = run(sys.executable, EXAMPLES / f"frameworks/{name}.py").stdout
    assert output.startswith("vulkan: espresso" if name == "resnet" else "vulkan")


def run_python_in(page, folder):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return run(sys.executable, "-c", code, cwd=folder).stdout


@pytest.mark.parametrize("page", ["jax.md", "../README.md"])
def test_the_first_jax_program(page, tmp_path):
    assert run_python_in(page, tmp_path).startswith("vulkan:0")


def test_the_export_in_the_c_page(prefix, tmp_path):
    run_python_in("c-api.md", tmp_path)
    np.save(tmp_path / "x.npy", np.ones((1, 8), np.float32))
    line = "run model.mlir x.npy --weights model.safetensors --bind 0=bias --bind 1=matrix -o y.npy"
    run(prefix / "bin/vkpjrt", *line.split(), cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[8, 8, 8, 8]]
