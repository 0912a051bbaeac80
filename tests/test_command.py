"""The `vkpjrt` command, as installed."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from helpers import driver, random, run

PROGRAM = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xi1>) {
  %difference = stablehlo.subtract %x, %y : tensor<2x3xf32>
  %greater = stablehlo.compare GT, %x, %y : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  return %difference, %greater : tensor<2x3xf32>, tensor<2x3xi1>
}"""
X, Y = random((2, 3)), random((2, 3), seed=1)
BIND = "--weights arrays.safetensors --bind 1=y"


@pytest.fixture
def vkpjrt(prefix, tmp_path):
    """Runs the command in a folder of sample files, and gives its JSON report."""
    (tmp_path / "program.mlir").write_text(PROGRAM)
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    np.savez_compressed(tmp_path / "arrays.npz", x=X, y=Y)
    save_file({"x": X, "y": Y}, tmp_path / "arrays.safetensors")

    def vkpjrt(line, **options):
        done = run(
            prefix / "bin/vkpjrt", "--json", *line.split(), cwd=tmp_path, VKPJRT_CACHE_DIR="cache", **options
        )
        return json.loads(done.stdout)

    return vkpjrt


def assert_results(path):
    results = np.load(path) if path.suffix == ".npz" else load_file(path)
    np.testing.assert_array_equal(results["result_0"], X - Y, strict=True)
    np.testing.assert_array_equal(results["result_1"], X > Y, strict=True)


def test_devices(vkpjrt, prefix):
    (device,) = vkpjrt("devices")["devices"]
    assert (device["kind"], device["driver_cache_is_safe"], len(device["driver_identity"])) == (
        "CPU",
        True,
        64,
    )
    assert f"  name: {device['name']}\n" in run(prefix / "bin/vkpjrt", "devices").stdout
    assert (
        "mesa-vulkan-drivers"
        in vkpjrt("devices", status=3, VK_ICD_FILENAMES="/no/driver.json")["error"]["message"]
    )


def test_devices_gives_the_indices_that_the_setting_takes(vkpjrt):
    both = driver("mesa22", "swiftshader")
    names = {device["index"]: device["name"] for device in vkpjrt("devices", **both)["devices"]}
    assert len(set(names.values())) == 2
    report = vkpjrt("devices --set devices=1", **both)
    assert [(device["index"], device["name"]) for device in report["devices"]] == [(1, names[1])]
    assert [(other["index"], names[0] in other["reason"]) for other in report["left_out"]] == [(0, True)]


def test_devices_without_a_loader(vkpjrt, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()  # Found before the real one, and not a library.
    error = vkpjrt("devices", status=3, LD_LIBRARY_PATH=tmp_path)["error"]
    assert error["code"] == "UNAVAILABLE"
    assert "libvulkan1" in error["message"]


@pytest.mark.parametrize(
    ("inputs", "output"),
    [
        ("arrays.npz", "out.safetensors"),
        ("arrays.safetensors", "out.npz"),
        ("x.npy arrays.npz:y", "out.npz"),
        (f"arrays.safetensors:x {BIND}", "out.npz"),
    ],
)
def test_run(vkpjrt, tmp_path, inputs, output):
    report = vkpjrt(f"run program.mlir {inputs} -o {output} --repeat 3")
    assert 0 < report["fastest_run_milliseconds"] <= report["median_run_milliseconds"]
    assert_results(tmp_path / output)


@pytest.mark.parametrize(
    ("dtype", "element", "shape"),
    [(">f4", "f32", (2, 3)), (">c8", "complex<f32>", (3,)), (">i2", "i16", ()), ("<f2", "f16", (0, 2))],
)
def test_arrays_of_either_byte_order(vkpjrt, tmp_path, dtype, element, shape):
    ty = f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"
    (tmp_path / "same.mlir").write_text(f"func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}")
    x = random(shape, dtype[1:])
    np.savez(tmp_path / "a:b.npz", **{"c:d": x.astype(dtype)})
    vkpjrt("run same.mlir a:b.npz:c:d -o out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), x, strict=True)


@pytest.mark.parametrize("name", ["out.npz", "out.safetensors"])
def test_an_output_replaces_the_old_file_and_never_writes_into_it(vkpjrt, tmp_path, name):
    (tmp_path / "old").write_text("precious")
    (tmp_path / name).hardlink_to(tmp_path / "old")
    vkpjrt(f"run program.mlir arrays.npz -o {name}")
    assert_results(tmp_path / name)
    assert (tmp_path / "old").read_text() == "precious"


def test_compile_inspect_and_run_a_blob(vkpjrt, tmp_path):
    fingerprint = vkpjrt(f"compile program.mlir {BIND} -o full.blob")["fingerprint"]
    report = vkpjrt("inspect full.blob")
    assert (report["fingerprint"], report["parts"]["tensors"]["bytes"]) == (fingerprint, Y.nbytes)
    assert all(report["parts"][part]["valid_here"] for part in ("program", "tensors", "plan"))
    assert not vkpjrt("run full.blob x.npy -o out.npz --set cache=off")["compiler_ran"]
    assert_results(tmp_path / "out.npz")
    assert vkpjrt("run full.blob x.npy --ignore-program-cache --set cache=off")["compiler_ran"]

    elsewhere = vkpjrt("inspect full.blob", **driver("swiftshader"))["parts"]
    assert [elsewhere[part]["valid_here"] for part in ("program", "tensors", "plan")] == [True, True, False]


def test_inspecting_a_damaged_blob_fails(vkpjrt, tmp_path):
    vkpjrt(f"compile program.mlir {BIND} -o full.blob")
    (tmp_path / "bad.blob").write_bytes(
        (tmp_path / "full.blob").read_bytes().replace(Y.tobytes(), X.tobytes())
    )
    report = vkpjrt("inspect bad.blob", status=4)
    assert report["damaged"]
    assert [report["parts"][part]["valid_here"] for part in ("program", "tensors")] == [True, False]


def test_a_blob_with_no_optional_part(vkpjrt, tmp_path):
    (tmp_path / "names.txt").write_text("\ny\n")
    weights = "--weights arrays.safetensors"
    vkpjrt(
        f"compile program.mlir {weights} --bind-list names.txt --no-tensors --no-program-cache -o bare.blob"
    )
    assert list(vkpjrt("inspect bare.blob")["parts"]) == ["program"]
    vkpjrt("run bare.blob x.npy", status=4)
    vkpjrt(f"run bare.blob x.npy {weights} -o out.npz")
    assert_results(tmp_path / "out.npz")


def test_cache(vkpjrt):
    compiled = [vkpjrt("run program.mlir arrays.npz")["compiler_ran"] for _ in range(2)]
    assert compiled == [True, False]
    assert vkpjrt("cache show")["bytes"] == vkpjrt("cache clear")["removed_bytes"] > 0
    assert vkpjrt("cache show")["bytes"] == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run missing.mlir", "missing.mlir"),
        ("run program.mlir x.npy", "2 arguments"),
        ("run program.mlir arrays.npz:z", '"z"'),
        ("run program.mlir short.npy x.npy", "the file holds 20"),
        ("run program.mlir arrays.npz -o out.npy", "2 results"),
        ("run program.mlir arrays.npz -o out.txt", "out.txt"),
        ("run program.mlir arrays.npz -o no/out.npz", "no folder no"),
        ("run program.mlir short.npz", "short.npz"),
        ("run program.mlir short.safetensors", "short.safetensors"),
        ("run program.mlir huge.npy x.npy", "huge.npy"),
        ("run program.mlir arrays.npz --weights arrays.safetensors", "--bind"),
        ("compile program.mlir -o pipe", "not a regular file"),
        ("inspect program.mlir", "not a serialized"),
        ("devices --set colour=blue", "colour"),
    ],
)
def test_bad_input(vkpjrt, tmp_path, line, words):
    for name in ("x.npy", "arrays.npz", "arrays.safetensors"):
        (tmp_path / name).with_stem("short").write_bytes((tmp_path / name).read_bytes()[:-4])
    with open(tmp_path / "huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (2**40,) * 3}
        )
    os.mkfifo(tmp_path / "pipe")
    assert words in vkpjrt(line, status=4)["error"]["message"]


def test_bad_usage(vkpjrt):
    error = vkpjrt("compile program.mlir", status=2)["error"]
    assert error["code"] == "INVALID_ARGUMENT"
    assert "--output" in error["message"]
    assert "every --set" in vkpjrt("--set cache=off devices --set log=off", status=2)["error"]["message"]
