"""Release 1's settings: their names, their values and their effects, as options and as variables.

Every test here passes on release 1. If one fails, fix the library.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from command_line import PROGRAM, command
from helpers import driver, run

SWITCH = ["true", "false", "on", "off", "1", "0", "TRUE"]
SIZE = ["65536", "64K", "64M", "1G", "1T", "2g"]
VALUES = {
    "devices": ["auto", "all", "gpu", "cpu", "0,2", "llvmpipe"],
    "schedule": ["auto", "gpu", "cpu"],
    "tune": SWITCH,
    "staging": SWITCH,
    "memory_limit": SIZE,
    "cache": SWITCH,
    "cache_dir": ["folder"],
    "cache_limit": SIZE,
    "cache_policy": ["auto", "trust_driver", "never"],
    "dump_dir": ["folder"],
    "trace": ["file.json"],
    "guards": SWITCH,
    "log": ["off", "warning", "info", "debug"],
}
SQUARE = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.multiply %x, %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}"""


@pytest.fixture(autouse=True)
def input_files(in_a_folder):
    Path("square.mlir").write_text(SQUARE)
    np.save("x.npy", np.float32([1, 2, 3]))


def test_every_value_is_accepted():
    command("cache show", *(f"--set={name}={value}" for name in VALUES for value in VALUES[name]))


@pytest.mark.parametrize("name", sorted(VALUES.keys() - {"devices", "cache_dir", "dump_dir", "trace"}))
def test_a_bad_variable_is_an_error(name):
    report = command("cache show", status=4, **{f"VKPJRT_{name.upper()}": "bad"})
    assert report["error"]["code"] == "INVALID_ARGUMENT"


def test_options_override_variables_and_empty_or_unknown_variables_do_nothing():
    variables = {"VKPJRT_CACHE": "off", "VKPJRT_CACHE_LIMIT": "3M", "VKPJRT_LOG": "", "VKPJRT_UNKNOWN": "1"}
    for options, expected in [("", (False, 3 << 20)), ("--set cache=on --set cache_limit=2K", (True, 2048))]:
        report = command(f"cache show {options}", **variables)
        assert (report["enabled"], report["limit_bytes"]) == expected


def test_the_default_cache_folder(tmp_path):
    for base, folder in [(tmp_path / "base", "base/vkpjrt"), (None, ".cache/vkpjrt")]:
        report = command("cache show", VKPJRT_CACHE_DIR=None, XDG_CACHE_HOME=base, HOME=tmp_path)
        assert Path(report["directory"]).is_relative_to(tmp_path / folder)


def test_choosing_devices():
    def chosen(value):
        report = command("devices", VKPJRT_DEVICES=value, **driver("mesa22", "swiftshader"))
        left_out = [(other["index"], type(other["reason"])) for other in report["left_out"]]
        return [device["index"] for device in report["devices"]], left_out

    assert chosen("all") == chosen("cpu") == ([0, 1], [])
    assert chosen("1,0") == ([1, 0], [])
    (index,), left_out = chosen("LLVMpipe")
    assert left_out == [(1 - index, str)]
    assert command("devices", status=4, VKPJRT_DEVICES="gpu")["error"]["code"] == "NOT_FOUND"


def test_the_memory_limit_is_the_devices_size():
    assert command("devices", VKPJRT_MEMORY_LIMIT="5M")["devices"][0]["memory_bytes"] == 5 << 20


def test_a_run_with_everything_turned_on():
    switches = {f"VKPJRT_{name}": "true" for name in ("TUNE", "STAGING", "GUARDS")}
    files = {"VKPJRT_DUMP_DIR": "dump", "VKPJRT_TRACE": "trace.json"}
    command("run square.mlir x.npy -o y.npy", VKPJRT_SCHEDULE="gpu", **switches, **files)
    assert np.load("y.npy").tolist() == [1, 4, 9]
    assert any(Path("dump").rglob("*.spv"))
    assert json.loads(Path("trace.json").read_text())


def test_turning_the_caches_off():
    command("compile square.mlir -o square.blob", VKPJRT_CACHE="false", VKPJRT_CACHE_POLICY="never")
    assert not Path("cache").exists()
    assert set(command("inspect square.blob")["parts"]) == {"program", "tensors", "plan"}


def test_the_log_goes_to_standard_error_when_it_is_asked_for():
    assert run(PROGRAM, "devices").stderr == ""
    assert "llvmpipe" in run(PROGRAM, "devices", VKPJRT_LOG="info").stderr
