"""Every example runs as its first lines say, against a C install. test_manual.py runs examples/c."""

import sys

import pytest

from helpers import ROOT, run

EXAMPLES = ROOT / "examples"
SQUARES = "1 4 9 16"


def test_python_with_ctypes(prefix):
    done = run(sys.executable, "-I", "-S", EXAMPLES / "python/first_ctypes.py", prefix / "lib/libvkpjrt.so.0")
    assert done.stdout.strip() == SQUARES


def test_lua(prefix):
    assert run("luajit", EXAMPLES / "lua/first.lua", prefix).stdout.strip() == SQUARES


def test_gpt2_gives_the_same_tokens_in_jax_on_the_cpu_and_in_cpp(build, prefix, tmp_path):
    """Downloads DistilGPT-2, 350 MB, the first time."""
    flags = ("--model=distilbert/distilgpt2", "--tokens=12", "--check")
    in_jax = run(sys.executable, EXAMPLES / "chat/chat.py", *flags).stdout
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
