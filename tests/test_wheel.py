"""The release build, installed with pip in a new environment and used outside the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from helpers import ROOT, run


@pytest.mark.slow
@pytest.mark.parametrize("jax", ["jax==0.10.2", "jax"])
def test_the_wheel_runs_gpt2(jax, tmp_path):
    outside = {"cwd": tmp_path, "PYTHONPATH": None, "VKPJRT_LIBRARY": None, "JAX_PLATFORMS": None}
    run(sys.executable, "-m", "venv", "environment", **outside)
    python = tmp_path / "environment/bin/python"
    run(python, "-m", "pip", "install", ROOT, jax, "huggingface_hub", "safetensors", "tokenizers", **outside)

    library = Path(run(python, "-c", "import vkpjrt; print(vkpjrt.library_path())", **outside).stdout.strip())
    assert library.is_relative_to(tmp_path)
    assert library.stat().st_size < 10_000_000
    assert "driver identity" in run(python.with_name("vkpjrt"), "devices", **outside).stdout
    shutil.copytree(ROOT / "examples/gpt2", tmp_path / "gpt2")
    assert "the same tokens" in run(python, "gpt2/generate.py", "--tokens=8", "--check", **outside).stdout
