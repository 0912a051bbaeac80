"""The release build, installed with pip in a new environment and used outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT, run

OLDEST_JAX = "0.10.2"


def wheel(python, folder):
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, timeout=3600)
    (built,) = folder.glob("vkpjrt-*.whl")
    return built


def git_url(python, folder):
    """Names the last commit, so it does not see changes that are not committed."""
    return f"git+{ROOT.absolute().as_uri()}"


def newest_python():
    """New releases of JAX drop old ones of Python."""
    found = (shutil.which(f"python3.{minor}") for minor in range(20, sys.version_info.minor, -1))
    # A version manager's stand-in may exist and not run.
    working = (it for it in found if it and subprocess.run([it, "-V"], capture_output=True).returncode == 0)
    return next(working, sys.executable)


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_gpt2_under_the_oldest_jax_and_the_newest(source, tmp_path):
    run(newest_python(), "-m", "venv", tmp_path / "environment")
    python = tmp_path / "environment/bin/python"

    def outside(*command, **options):
        unset = dict.fromkeys(["PYTHONPATH", "VKPJRT_LIBRARY", "JAX_PLATFORMS"])
        return run(*command, cwd=tmp_path, **unset, **options)

    def check_gpt2():
        done = outside(python, "gpt2/generate.py", "--tokens=8", "--check")
        assert "the same tokens" in done.stdout
        assert "will not work" not in done.stderr
        return outside(python, "-c", "import jax; print(jax.__version__)").stdout.strip()

    install = (python, "-m", "pip", "install", "--no-compile")
    packages = (
        source(python, tmp_path),
        f"jax=={OLDEST_JAX}",
        "huggingface_hub",
        "safetensors",
        "tokenizers",
    )
    # pip builds a clone in a new folder. This one keeps the compiled dependencies for the next time.
    outside(*install, *packages, timeout=3600, CARGO_TARGET_DIR=ROOT / "target/git-install")

    library = Path(outside(python, "-c", "import vkpjrt; print(vkpjrt.library_path())").stdout.strip())
    assert library.is_relative_to(tmp_path)
    assert library.stat().st_size < 10_000_000
    assert "driver identity" in outside(python.with_name("vkpjrt"), "devices").stdout
    shutil.copytree(ROOT / "examples/gpt2", tmp_path / "gpt2")
    assert check_gpt2() == OLDEST_JAX

    if "Successfully installed" not in outside(*install, "--upgrade", "jax").stdout:
        pytest.skip(f"passed under JAX {OLDEST_JAX}; a newer JAX needs a newer Python on PATH")
    assert check_gpt2() != OLDEST_JAX
