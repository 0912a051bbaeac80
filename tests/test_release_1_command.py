"""What a script may expect of release 1's command: its flags, JSON keys, files and exit statuses.

Every test here passes on release 1. If one fails, fix the command.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from command_line import PROGRAM, command
from helpers import run

SUBTRACT = """
func.func @main(%x: tensor<3xf32> loc("x"), %y: tensor<3xf32> loc("y")) -> tensor<3xf32> {
  %0 = stablehlo.subtract %x, %y : tensor<3xf32>
  return %0 : tensor<3xf32>
}"""
VECTOR = "tensor<3xf32>"
X, Y = np.float32([10, 20, 30]), np.float32([1, 2, 3])
BIND = "--weights y.safetensors --bind 1=y"
LOADED = {
    "device": str,
    "fingerprint": str,
    "parameters": list,
    "results": list,
    "compiler_ran": bool,
    "load_milliseconds": float,
}


@pytest.fixture(autouse=True)
def input_files(in_a_folder):
    Path("subtract.mlir").write_text(SUBTRACT)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    save_file({"y": Y}, "y.safetensors")


def assert_types(report, **types):
    """Later releases may add keys."""
    assert {key: type(report.get(key)) for key in types} == types


def result_of(line):
    command(f"run {line} -o result.npy")
    return np.load("result.npy").tolist()


def test_version_and_help():
    assert re.fullmatch(r"vkpjrt \d+\.\d+\.\d+\n", run(PROGRAM, "--version").stdout)
    assert run(PROGRAM, "-V").stdout == run(PROGRAM, "--version").stdout
    for flag in ("-h", "--help", "help"):
        assert "compile" in run(PROGRAM, flag).stdout


def test_devices():
    report = command("devices")
    (device,) = report["devices"]
    assert_types(device, name=str, driver=str, memory_bytes=int, subgroup_size=int)
    assert (device["index"], device["kind"], device["driver_cache_is_safe"]) == (0, "CPU", True)
    assert {"unified_memory", "float64"} <= set(device["features"])
    assert re.fullmatch("[0-9a-f]{64}", device["driver_identity"])
    assert report["left_out"] == []


def test_compile_inspect_and_run():
    compiled = command(f"compile subtract.mlir {BIND} --output model.blob")
    size = Path("model.blob").stat().st_size
    assert_types(compiled, **LOADED)
    assert (compiled["parameters"], compiled["results"]) == ([VECTOR], [VECTOR])
    assert (compiled["compiler_ran"], compiled["blob_bytes"]) == (True, size)

    found = command("inspect model.blob")
    assert (found["name"], found["fingerprint"]) == ("main", compiled["fingerprint"])
    assert (found["bytes"], found["bound_weights"], found["damaged"]) == (size, 1, False)
    assert found["written_by"].startswith("vkpjrt ")
    assert found["parts"]["tensors"]["bytes"] == Y.nbytes
    assert all(found["parts"][part]["valid_here"] for part in ("program", "tensors", "plan", "driver_cache"))

    ran = command("run model.blob x.npy --repeat 2 --output result.npy --set cache=false")
    times = {f"{which}_run_milliseconds": float for which in ("first", "fastest", "median")}
    assert_types(ran, **LOADED, **times)
    assert (ran["compiler_ran"], ran["fingerprint"]) == (False, compiled["fingerprint"])
    assert np.load("result.npy").tolist() == [9, 18, 27]
    assert command("run model.blob x.npy --ignore-program-cache --set cache=false")["compiler_ran"]


def test_a_blob_without_its_optional_parts():
    Path("list").write_text("\ny\n")
    bind = "--weights y.safetensors --bind-list list"
    compiled = command(f"compile subtract.mlir {bind} --no-tensors --no-program-cache -o bare.blob")
    assert_types(compiled, **LOADED)
    assert list(command("inspect bare.blob")["parts"]) == ["program"]
    command("run bare.blob x.npy", status=4)
    assert result_of("bare.blob --weights y.safetensors x.npy") == [9, 18, 27]
    command("compile bare.blob --weights y.safetensors -o whole.blob")
    assert result_of("whole.blob x.npy") == [9, 18, 27]


def test_a_module_of_several_functions_gives_the_report_of_main():
    Path("two.mlir").write_text(SUBTRACT.replace("main", "add").replace("subtract", "add") + SUBTRACT)
    assert_types(command(f"compile two.mlir {BIND} -o model.blob"), **LOADED)
    assert command("inspect model.blob")["bound_weights"] == 1
    assert result_of("model.blob x.npy") == [9, 18, 27]


def test_inputs_fill_the_parameters_in_order():
    np.savez("stored.npz", b=X, a=Y)
    save_file({"b": X, "a": Y}, "sorted.safetensors")
    assert result_of("subtract.mlir stored.npz") == [9, 18, 27]
    assert result_of("subtract.mlir sorted.safetensors") == [-9, -18, -27]
    assert result_of("subtract.mlir sorted.safetensors:b stored.npz:a") == [9, 18, 27]


@pytest.mark.parametrize(("path", "load"), [("out.npz", np.load), ("out.safetensors", load_file)])
def test_results_are_numbered_even_if_they_have_names(path, load):
    results = ", ".join(f'{VECTOR} {{jax.result_info = "r{index}"}}' for index in range(11))
    returned = f"{'%x, ' * 10}%y : {', '.join([VECTOR] * 11)}"
    Path("many.mlir").write_text(
        f"func.func @main(%x: {VECTOR}, %y: {VECTOR}) -> ({results}) {{ return {returned} }}"
    )
    command(f"run many.mlir x.npy y.npy -o {path}")
    expected = {f"result_{index:02}": (Y if index == 10 else X).tolist() for index in range(11)}
    assert {name: array.tolist() for name, array in load(path).items()} == expected


def test_a_blob_with_no_tensors_ignores_supplied_weights():
    """So one script can pass --weights for every blob."""
    save_file({"other": X}, "other.safetensors")
    command("compile subtract.mlir -o model.blob")
    assert result_of("model.blob --weights other.safetensors x.npy y.npy") == [9, 18, 27]


def test_a_bind_list_gives_names_exactly():
    save_file({"y": X, "y ": Y}, "spaces.safetensors")
    Path("list").write_text("\ny \n")
    assert result_of("subtract.mlir --weights spaces.safetensors --bind-list list x.npy") == [9, 18, 27]


def test_a_safetensors_file_of_weights_may_have_any_name():
    for name in ("weights", "weights.bin", "weights.json", "weights.gguf"):
        save_file({"y": Y}, name)
        assert result_of(f"subtract.mlir --weights {name} --bind 1=y x.npy") == [9, 18, 27]


def test_cache():
    command("run subtract.mlir x.npy y.npy")
    assert not command("run subtract.mlir x.npy y.npy")["compiler_ran"]
    shown = command("cache show")
    assert (shown["enabled"], shown["limit_bytes"], shown["bytes"] > 0) == (True, 1 << 30, True)
    assert Path(shown["directory"]).resolve().is_relative_to(Path("cache").resolve())
    cleared = command("cache clear")
    assert (cleared["directory"], cleared["removed_bytes"]) == (shown["directory"], shown["bytes"])
    assert command("cache show")["bytes"] == 0


@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("run subtract.mlir x.npy y.npy --set memory_limit=1", 1, "RESOURCE_EXHAUSTED"),
        ("no-such-subcommand", 2, "INVALID_ARGUMENT"),
        ("compile subtract.mlir", 2, "INVALID_ARGUMENT"),
        ("run subtract.mlir --bind 1=y", 2, "INVALID_ARGUMENT"),
        ("run subtract.mlir --repeat 0", 2, "INVALID_ARGUMENT"),
        ("run missing.mlir", 4, "NOT_FOUND"),
        ("run subtract.mlir x.npy missing.npy", 4, "NOT_FOUND"),
        ("run subtract.mlir x.npy", 4, "INVALID_ARGUMENT"),
        ("run subtract.mlir x.npy --weights y.safetensors --bind 1=z", 4, "NOT_FOUND"),
        ("run x.npy", 4, "INVALID_ARGUMENT"),
        ("inspect subtract.mlir", 4, "INVALID_ARGUMENT"),
        ("inspect short.blob", 4, "DATA_LOSS"),
        ("inspect future.blob", 1, "FAILED_PRECONDITION"),
        ("devices --set devices=7", 4, "NOT_FOUND"),
        ("devices --set no_such_setting=1", 4, "INVALID_ARGUMENT"),
        ("run unknown.mlir", 5, "UNIMPLEMENTED"),
    ],
)
def test_failures(line, status, code):
    Path("short.blob").write_bytes(b"VKPJRTBL\1")
    Path("future.blob").write_bytes(b"VKPJRTBL" + b"\xff" * 40)
    call = "stablehlo.custom_call @unknown(%x, %y) : (tensor<3xf32>, tensor<3xf32>) ->"
    Path("unknown.mlir").write_text(SUBTRACT.replace("stablehlo.subtract %x, %y :", call))
    error = command(line, status=status)["error"]
    assert (error["code"], type(error["message"])) == (code, str)


def test_without_a_device():
    no_driver = {"VK_ICD_FILENAMES": "no-driver.json"}
    command("compile subtract.mlir -o model.blob")
    for line in ("devices", "compile subtract.mlir -o other.blob", "run model.blob x.npy y.npy"):
        assert command(line, status=3, **no_driver)["error"]["code"] == "UNAVAILABLE"
    assert_types(command("inspect model.blob", **no_driver)["parts"]["plan"], bytes=int, reason=str)


def test_a_damaged_blob_is_still_inspected():
    command(f"compile subtract.mlir {BIND} -o model.blob")
    Path("damaged.blob").write_bytes(Path("model.blob").read_bytes().replace(Y.tobytes(), X.tobytes()))
    report = command("inspect damaged.blob", status=4)
    assert report["damaged"] is True
    assert [report["parts"][part]["valid_here"] for part in ("program", "tensors")] == [True, False]
    assert command("run damaged.blob x.npy", status=4)["error"]["code"] == "DATA_LOSS"
