"""Blobs that releases wrote, which every later one must open whole. Never write one of them again.

tests/core/runtime reads the other files of golden/, and release_1/pjrt_host.c reads format-1-pjrt.blob.
"""

import math
from pathlib import Path

import numpy as np
import pytest

from command_line import command
from helpers import ROOT, run

pytestmark = pytest.mark.usefixtures("in_a_folder")

GOLDEN = ROOT / "tests/golden"
ROWS = np.float32([[1, 2], [3, 4], [5, 6]])


def run_blob(path, argument, *words, status=0):
    np.save("x.npy", argument)
    report = command("run -o out.npz", path, "x.npy", *words, status=status)
    return report["error"]["code"] if status else [it.tolist() for it in np.load("out.npz").values()]


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.blob")), ids=lambda path: path.stem)
def test_each_is_intact_and_has_the_format_in_its_name(path):
    assert command("inspect", path)["damaged"] is False
    assert path.read_bytes()[8] == int(path.stem.split("-")[1])


def test_release_1_constants_narrower_than_a_byte():
    """Each element takes a byte in the blob, however a device holds it. The i4 is an external tensor."""
    path = GOLDEN / "format-1-narrow.blob"
    assert command("inspect", path)["parts"]["tensors"]["bytes"] == 4096
    expected = {
        "i4": [-3, 4, -5, 2],
        "ui2": [3, 3, 2, 1],
        "i2": [1, 1, 0, -1],
        "ui4": [15, 4, 9, 14],
        "f4E2M1FN": [1.5, -2, 3, 4],
        "i1": [1, 0, 0, 1],
    }
    assert run_blob(path, np.int32(3)) == list(expected.values())


def test_release_1_custom_calls_for_linear_algebra():
    a = np.float32([[4, 2], [2, 7]])
    expected = {
        "cholesky": [[2, 0], [1, math.sqrt(6)]],
        "lu": [[4, 2], [0.5, 6]],
        "q @ r": a,
        "eigenvalues": [3, 8],
        "singular values": [8, 3],
        "pivots of qr": [1, 0],
        "top_k": [[4], [7]],
        "erf(a / 8)": np.vectorize(math.erf)(a / 8),
    }
    results = run_blob(GOLDEN / "format-1-linear-algebra.blob", a)
    for actual, (name, value) in zip(results, expected.items(), strict=True):
        np.testing.assert_allclose(actual, value, rtol=1e-5, err_msg=name)


def test_release_1_blob_keeps_its_fingerprint_when_it_is_saved_again():
    stored = "ee8fed89058f46a8735bff367704066539189d57f296abf6ca6c6d4c983472c8"
    assert command("compile -o again.blob", GOLDEN / "format-1-narrow.blob")["fingerprint"] == stored
    assert command("inspect again.blob")["fingerprint"] == stored
    assert run_blob("again.blob", np.int32(4090))[0] == [-2, 5, -4, 3]


def test_entries_with_names_and_a_shared_weight():
    """Two exports from JAX: `rows @ matrix` for any number of rows, and `row + matrix[0]`."""
    path = GOLDEN / "format-1-names.blob"
    entries = command("inspect", path)["entries"]
    assert {name: (it["parameter_names"], it["result_names"]) for name, it in entries.items()} == {
        "product": (["rows"], ["result['product']"]),
        "main": (["row"], ["result['total']"]),
    }
    assert entries["product"]["parameters"] == ["tensor<?x2xf32>"]
    assert run_blob(path, ROWS, "--entry=product") == [[[70, 100], [150, 220], [230, 340]]]
    assert run_blob(path, ROWS[0]) == [[11, 22]]
    # The export asserts that there is at least one row.
    assert run_blob(path, ROWS[:0], "--entry=product", status=4) == "INVALID_ARGUMENT"


def test_sizes_that_only_the_manifest_fixes():
    """The entry `product` of format-1-names.blob, specialized for three rows."""
    path = GOLDEN / "format-1-fixed-sizes.blob"
    assert command("inspect", path)["parameters"] == ["tensor<3x2xf32>"]
    assert run_blob(path, ROWS) == [[[70, 100], [150, 220], [230, 340]]]
    assert run_blob(path, ROWS[:2], status=4) == "INVALID_ARGUMENT"


def test_other_dialects_and_plain_numbers():
    """`x` times its own length, which passes through `shape`, `tensor`, `arith` and `math`."""
    assert run_blob(GOLDEN / "format-1-dialects.blob", np.float32([1, 2, 3])) == [[3, 6, 9]]


def test_quantized_weights_that_a_device_packs():
    """`x @ w`, where w is stored in i4 and has a scale for each column."""
    weights = (7 * np.arange(4096) % 16 - 8).reshape(2048, 2) * [0.5, 2]
    x = np.float32(np.arange(2048) % 5)[None]
    assert run_blob(GOLDEN / "format-1-quantized.blob", x) == [(x @ weights).tolist()]


def test_programs_for_two_devices(build):
    """An all_reduce over replicas, and a sum that Shardy's annotations partition."""
    paths = [GOLDEN / f"format-1-{name}.blob" for name in ("replicas", "partitions")]
    assert run(build("c_tests/golden_pair.c"), *paths).stdout == "2 ran\n"


def test_a_blob_of_several_entries_without_main_is_not_of_format_1():
    """Release 1 knows no entries, and would run the first as if it were the whole program."""
    for name in ("a", "b"):
        Path(f"{name}.mlir").write_text(
            "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
        )
    command("compile a.mlir b.mlir -o both.blob")
    assert Path("both.blob").read_bytes()[8] > 1
