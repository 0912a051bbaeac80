"""The benchmark's tokens a second, on a tiny model, and its peer llama.cpp."""

import argparse
import re
import shutil
import sys

import gguf
import numpy as np
import pytest

import llama_cpp_peer
import tiny_llama
import token_rates
from helpers import ROOT, run

#: Stands in for llama-bench on a driver that runs on the CPU.
FAKE = """#!/bin/sh
if [ "$1" = --list-devices ]; then
    [ -z "$GGML_VK_VISIBLE_DEVICES" ] || echo "  Vulkan0: fake"
else
    [ -s "$2" ] && echo '[{"samples_ts": [10, 40], "gpu_info": "fake"}, {"samples_ts": [4, 2]}]'
fi
"""


@pytest.fixture
def options(tmp_path):
    tiny_llama.write(tmp_path / "tiny")
    parser = argparse.ArgumentParser()
    token_rates.add_options(parser)
    return parser.parse_args([f"--model={tmp_path}/tiny", "--tokens=2", "--repetitions=1"])


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.slow
def test_the_benchmark_sets_ours_beside_the_peer(options, tmp_path):
    flags = ["--model", options.model, "--llama-bench", script(tmp_path / "fake", FAKE), "--report", tmp_path]
    run(sys.executable, ROOT / "benches/compare.py", "tokens", "--tokens=2", "--repetitions=1", *flags)
    rows = re.findall(
        r"\| (\w+).*, (\d+) bits \| (\S+) \| (\S+) \| (\S+) \|", (tmp_path / "tokens.md").read_text()
    )
    assert [(kind, bits, peer) for kind, bits, _, peer, _ in rows] == [
        (kind, bits, peer)
        for kind, peer in (("Prompt", "40"), ("Generation", "4"))
        for bits in ("16", "8", "4")
    ]
    for _, _, ours, peer, ratio in rows:
        assert float(ratio) == pytest.approx(float(ours) / float(peer), rel=0.02)


def test_what_is_skipped_or_fails_is_said(options, tmp_path, monkeypatch):
    def summary():
        return token_rates.summary(*token_rates.compare(["llama.cpp"], options, 60))

    monkeypatch.setenv("PATH", str(tmp_path))
    assert "llama.cpp is skipped: llama-bench is not on PATH" in summary()
    script(tmp_path / "llama-bench", "#!/bin/sh\n")
    assert "lists no Vulkan device" in summary()
    options.model = str(tmp_path)
    assert f"Tokens a second are skipped: {tmp_path} has no config.json" in summary()


@pytest.mark.parametrize(("bits", "error"), [(16, 1e-3), (8, 1e-2), (4, 0.13)])
def test_the_peers_file_holds_the_same_weights(tmp_path, bits, error):
    weights = tiny_llama.write(tmp_path)
    llama_cpp_peer.write_gguf(str(tmp_path), bits, tmp_path / "tiny.gguf")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "tiny.gguf").tensors}
    assert len(tensors) == len(weights)
    assert {it.tensor_type for it in tensors.values() if len(it.shape) == 2} == {llama_cpp_peer.FORMATS[bits]}
    stored, expected = tensors["blk.1.ffn_down.weight"], weights["model.layers.1.mlp.down_proj.weight"]
    actual = gguf.dequantize(stored.data, stored.tensor_type)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error * abs(expected).max())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-bench"), reason="llama-bench is not on PATH")
@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3"])
def test_the_real_peer_runs_the_file(options, tmp_path, model_type):
    tiny_llama.write(tmp_path / "tiny", model_type=model_type)
    figures = token_rates.measure_peer("llama-bench", 4, options, 300)
    assert figures.get("generation", 0) > 0, figures
