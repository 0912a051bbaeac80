"""The `vkpjrt` command, as installed."""

import json
import os
import re

import jax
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


WEIGHTS = {"layer": {"matrix": random((64, 64)), "bias": random(64)}}
NO_DEVICE = {"VK_ICD_FILENAMES": "/no/driver.json"}


def dense(weights, x, scale):
    return {"y": scale * (x @ weights["layer"]["matrix"] + weights["layer"]["bias"])}


@pytest.fixture
def model(tmp_path):
    for name, shape in {"any": jax.export.symbolic_shape("2 * pairs, 64"), "one": (1, 64)}.items():
        x, scale = jax.ShapeDtypeStruct(shape, np.float32), np.float32(1)
        exported = jax.export.export(jax.jit(dense), platforms=["vulkan"])(WEIGHTS, x, scale)
        (tmp_path / f"{name}.mlirbc").write_bytes(exported.mlir_module_serialized)
    save_file(
        {f"layer.{name}": it for name, it in WEIGHTS["layer"].items()}, tmp_path / "weights.safetensors"
    )


def run_dense(vkpjrt, folder, line, rows):
    x = random((rows, 64))
    np.savez(folder / "inputs.npz", x=x, scale=np.float32(2))
    report = vkpjrt(f"run {line} inputs.npz -o y.npy --set cache=off")
    np.testing.assert_allclose(np.load(folder / "y.npy"), dense(WEIGHTS, x, 2)["y"], atol=1e-4)
    return report


def test_one_blob_of_two_programs_at_any_size(vkpjrt, model, tmp_path):
    vkpjrt("compile any.mlirbc one.mlirbc --weights weights.safetensors --prepare any=4x64 -o both.blob")
    entries = vkpjrt("inspect both.blob")["entries"]
    signature = "any(x: tensor<?x64xf32>, scale: tensor<f32>) -> (result['y']: tensor<?x64xf32>)"
    assert (entries["any"]["signature"], entries["any"]["prepared"]) == (signature, ["4x64"])
    assert (tmp_path / "both.blob").read_bytes().count(WEIGHTS["layer"]["matrix"].tobytes()) == 1

    runs = [("any", 4), ("any", 6), ("one", 1)]
    reports = [run_dense(vkpjrt, tmp_path, f"both.blob --entry {entry}", rows) for entry, rows in runs]
    assert [report["compiler_ran"] for report in reports] == [False, True, False]
    assert reports[0]["fingerprint"] == reports[1]["fingerprint"] == entries["any"]["fingerprint"]
    assert reports[1]["results"] == ["tensor<6x64xf32>"]

    report = vkpjrt("compile one.mlirbc program.mlir --weights weights.safetensors -o mixed.blob")
    assert report["warnings"] == ["no parameter of program is bound to the weights"]
    assert [it["bound_weights"] for it in vkpjrt("inspect mixed.blob")["entries"].values()] == [2, 0]

    vkpjrt("compile both.blob -o again.blob")
    assert vkpjrt("inspect again.blob")["entries"] == entries
    for line, words in {
        "run both.blob inputs.npz": "any, one",
        "run both.blob inputs.npz --entry none": "any, one",
        "run both.blob inputs.npz --entry any": "pairs",
        "run both.blob x.npy --entry one": "2 arguments (x, scale)",
        "compile both.blob --prepare one=1x64 -o out.blob": "no entry with unknown sizes",
        "compile both.blob --prepare 2x64,1 -o out.blob": "one shape for each of tensor<?x64xf32>",
        "compile one.mlirbc one.mlirbc -o out.blob": 'two entries would be named "one"',
        "compile one.mlirbc --weights both.blob -o out.blob": "a vkpjrt blob, not weights",
        "compile one.mlirbc --weights inputs.npz -o out.blob": "zip archive",
        "compile one.mlirbc --weights x.npy -o out.blob": "one NumPy array",
    }.items():
        assert words in vkpjrt(line, status=4)["error"]["message"], line


@pytest.mark.parametrize(("name", "rows"), [("any", 2), ("one", 1)])
def test_saving_without_a_device_gives_the_same_blob(vkpjrt, model, tmp_path, name, rows):
    line = f"compile {name}.mlirbc --weights weights.safetensors"
    vkpjrt(f"{line} -o model.blob", status=3, **NO_DEVICE)
    assert vkpjrt(f"{line} --no-program-cache -o model.blob", **NO_DEVICE)["device"] is None
    vkpjrt(f"{line} --no-program-cache -o here.blob")
    assert (tmp_path / "model.blob").read_bytes() == (tmp_path / "here.blob").read_bytes()
    assert run_dense(vkpjrt, tmp_path, "model.blob", rows)["parameter_names"] == ["x", "scale"]


def test_entries_are_reported_alike_without_a_device(vkpjrt, tmp_path):
    (tmp_path / "other.mlir").write_bytes((tmp_path / "program.mlir").read_bytes())
    line = "compile program.mlir other.mlir --no-program-cache -o both.blob"
    here, nowhere = (re.findall(r"\w+\(", str(vkpjrt(line, **devices))) for devices in ({}, NO_DEVICE))
    assert here == nowhere and "other(" in here


def test_a_uuid_without_letters_is_no_index(vkpjrt):
    uuid = "0" * 32
    assert uuid in vkpjrt(f"run program.mlir arrays.npz --set devices={uuid}", status=4)["error"]["message"]


def test_a_blank_bind_list_binds_nothing(vkpjrt, model, tmp_path):
    (tmp_path / "blank.txt").write_text("\n")
    vkpjrt("compile one.mlirbc --weights weights.safetensors --bind-list blank.txt -o out.blob", status=4)


def test_other_weights_cannot_replace_those_of_a_blob(vkpjrt, tmp_path):
    save_file({"y": X}, tmp_path / "other.safetensors")
    save_file({"z": Y}, tmp_path / "lacking.safetensors")
    vkpjrt(f"compile program.mlir {BIND} -o full.blob")
    table = np.arange(4096, dtype=np.float32)
    (tmp_path / "table.mlir").write_text(jax.jit(lambda x: x.sum() * table).lower(X).as_text())
    vkpjrt("compile table.mlir -o plain.blob")
    vkpjrt("run full.blob x.npy --weights arrays.safetensors")
    for line in ("full.blob --weights other", "full.blob --weights lacking", "plain.blob --weights other"):
        error = vkpjrt(f"run {line}.safetensors x.npy", status=4)["error"]
        assert (error["code"], "replace" in error["message"]) == ("INVALID_ARGUMENT", True)


@pytest.mark.parametrize("is_named", [True, False])
def test_inputs_go_by_name_or_with_a_warning(vkpjrt, tmp_path, is_named):
    parameters = [f"%{'p' * (1 + it)}: tensor<i32>" + f' loc("arg{it}")' * is_named for it in range(11)]
    source = f"func.func @main({', '.join(parameters)}) -> tensor<i32> {{ return %ppp : tensor<i32> }}"
    (tmp_path / "third.mlir").write_text(source)
    save_file({f"arg{it}": np.array(it, np.int32) for it in range(11)}, tmp_path / "inputs.safetensors")
    report = vkpjrt("run third.mlir inputs.safetensors -o out.npy")
    assert np.load(tmp_path / "out.npy") == (2 if is_named else 10)
    assert ["1=arg1, 2=arg10, 3=arg2" in it for it in report.get("warnings", [])] == [True] * (not is_named)


@pytest.mark.parametrize("names", [b"\xef\xbb\xbf \r\ny \t\r\n  ", b"\ry\r"])
def test_a_list_of_bindings_as_an_editor_saves_it(names, vkpjrt, tmp_path):
    (tmp_path / "names.txt").write_bytes(names)
    vkpjrt("run program.mlir x.npy --weights arrays.safetensors --bind-list names.txt -o out.npz")
    assert_results(tmp_path / "out.npz")


@pytest.mark.parametrize(("dtype", "element"), [("<u1", "ui8"), (">i1", "i8"), ("<b1", "i1"), ("=f4", "f32")])
def test_arrays_as_other_writers_describe_them(vkpjrt, tmp_path, dtype, element):
    ty, x = f"tensor<3x{element}>", np.array([1, 0, 1], dtype)
    (tmp_path / "same.mlir").write_text(f"func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}")
    with open(tmp_path / "X.NPY", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (3,)})
        file.write(x.tobytes())
    vkpjrt("run same.mlir X.NPY -o OUT.NPY")
    np.testing.assert_array_equal(np.load(tmp_path / "OUT.NPY"), np.load(tmp_path / "X.NPY"), strict=True)
