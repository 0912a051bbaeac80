"""Runs the recipes of docs/exporters.md, and then what they wrote, unchanged, through the command."""

import os
import re

import numpy as np
import pytest

from command_line import PROGRAM
from helpers import ROOT, run

PYTHON = os.environ.get("VKPJRT_TEST_EXPORTERS")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="VKPJRT_TEST_EXPORTERS names no Python"),
]
SECTIONS = re.split(r"^##+ (.*)\n", (ROOT / "docs/exporters.md").read_text(), flags=re.MULTILINE)[1:]
RECIPES = {
    title: "".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    for title, text in zip(SECTIONS[::2], SECTIONS[1::2], strict=True)
}
MINILM = """
import torch, transformers

class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

    def forward(self, ids, mask):
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state

model = Encoder().eval()
inputs = (torch.randint(1000, 9000, (3, 16)), (torch.arange(16) < torch.tensor([[16], [5], [11]])).long())
sizes = [{0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}] * 2
"""
TO_ONNX = """
torch.onnx.export(model, inputs, "model.onnx", dynamic_shapes=sizes, external_data=False)
"""
# The example, and a smaller batch of shorter rows.
SAVE_CASES = """
import numpy as np
for case, arguments in enumerate([inputs, [x[:1, :3] for x in inputs]][:{count}]):
    arrays = [x.numpy() for x in arguments]
    np.savez(f"inputs{{case}}.npz", *(x.astype("{integer}") if x.dtype == np.int64 else x for x in arrays))
    np.save(f"expected{{case}}.npy", model(*arguments){detach}.numpy())
"""


def check(folder, *scripts, count):
    for script in scripts:
        run(PYTHON, "-c", script, cwd=folder, JAX_PLATFORMS="cpu", PYTHONPATH=None)
    run(PROGRAM, "compile", "model.mlirbc", "-o", "model.blob", cwd=folder)
    for case in range(count):
        run(PROGRAM, "run", "model.blob", f"inputs{case}.npz", "-o", "actual.npy", cwd=folder)
        actual, expected = np.load(folder / "actual.npy"), np.load(folder / f"expected{case}.npy")
        print(f"{expected.shape}: within {np.abs(actual - expected).max():.1e}")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5, strict=True)


@pytest.mark.parametrize("model", [RECIPES["PyTorch"], MINILM], ids=["small", "minilm"])
@pytest.mark.parametrize(
    ("exporter", "count", "integer"),
    [("torch-mlir", 2, "int64"), ("litert-torch", 1, "int64"), ("torchax", 2, "int32")],
)
def test_pytorch(model, exporter, count, integer, tmp_path):
    cases = SAVE_CASES.format(count=count, integer=integer, detach=".detach()")
    check(tmp_path, model + cases + RECIPES[exporter], count=count)


def test_tensorflow(tmp_path):
    check(
        tmp_path,
        RECIPES["TensorFlow and Keras"] + SAVE_CASES.format(count=1, integer="int64", detach=""),
        count=1,
    )


def test_onnx(tmp_path):
    cases = SAVE_CASES.format(count=2, integer="int64", detach=".detach()")
    check(tmp_path, RECIPES["PyTorch"] + cases + TO_ONNX, RECIPES["ONNX"], count=2)
