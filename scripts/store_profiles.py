"""Writes src/target/profiles/ again, from what the drivers on this machine report.

Source scripts/test-environment.sh first. Profiles that no driver here can give are left as they are.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "src/target/profiles"
#: Each profile's GPU, as on-gpu.sh names it.
GPUS = {
    "polaris10": "radv:polaris10",
    "navi21": "radv:navi21",
    "navi31": "radv:navi31",
    "gfx1201": "radv:gfx1201",
    "gfx1201-matrix2": "radv:gfx1201",
    "ampere-nvk": "nvk:172",
    "tgl": "anv:tgl",
    "dg2": "anv:dg2",
    "bmg": "anv:bmg",
    "m1-honeykrisp": "honeykrisp:m1",
    "adreno740": "turnip:740",
    "mali-g610": "panvk:a867",
}
#: The driver's own setting that a profile was reported with.
OPTIONS = {"gfx1201-matrix2": "radv_cooperative_matrix2_nv=true"}
#: Where the driver's count is the shim's invention or the host's, the one to store and whose it is.
UNITS = {
    "ampere-nvk": (82, "an RTX 3090's"),
    **dict.fromkeys(("lavapipe", "lavapipe22", "swiftshader"), (2, "a host's with two cores")),
}
#: The architectures whose drivers report no count.
UNCOUNTED = ("IntelXe", "IntelXe2", "Apple", "Adreno")
#: The variable that names each CPU driver's manifest.
CPUS = {
    "lavapipe": "VKPJRT_TEST_MESA26",
    "lavapipe22": "VKPJRT_TEST_MESA22",
    "swiftshader": "VKPJRT_TEST_SWIFTSHADER",
}
PROGRAM = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"


def ask_driver(command: Path, name: str) -> dict[str, Any]:
    """The profile in a dump that is made on the driver."""
    settings = ["cache=false", "dump_dir=.", "profile=none", "schedule=auto", "devices=auto"]
    words = [str(command), "compile", "p.mlir", "-o", "p.blob", *(f"--set={it}" for it in settings)]
    if name in GPUS:
        words = [str(ROOT / "scripts/on-gpu.sh"), GPUS[name], *words]
    else:
        words = ["env", f"VK_ICD_FILENAMES={os.environ[CPUS[name]]}", *words]
    if name in OPTIONS:
        words = ["env", OPTIONS[name], *words]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.mlir").write_text(PROGRAM)
        subprocess.run(words, cwd=folder, check=True, timeout=60, stdout=subprocess.DEVNULL)
        (path,) = Path(folder).glob("*/target.json")
        profile: dict[str, Any] = json.loads(path.read_text())
    return profile


def stored(name: str, profile: dict[str, Any]) -> dict[str, Any]:
    """Its `source` says which facts are not the driver's."""
    ours = ["architecture, exact_division and quirks, which are inferred"]
    if name in UNITS:
        profile["compute_units"], whose = UNITS[name]
        ours.append(f"compute_units, which is {whose}")
    elif profile["architecture"] in UNCOUNTED:
        ours.append("compute_units, which is that of the chip's class")
    how = f"Reported over a shim, as {GPUS[name]}" if name in GPUS else "Reported by the driver"
    if name in OPTIONS:
        how += f" with {OPTIONS[name]}"
    profile["source"] = f"{how}: {profile['source']}. Not reported: {'; '.join(ours)}"
    profile["quirks"] = {quirk: value for quirk, value in profile["quirks"].items() if value}
    return profile


def readable(profile: dict[str, Any]) -> str:
    """JSON with a line for each field, and one for each matrix unit."""
    text = json.dumps(profile, indent=2)
    for pattern in (r"\[[\s\d,]+\]", r'(?s)\{\s*"input".*?"depth": \d+\s*\}'):
        text = re.sub(pattern, lambda found: json.dumps(json.loads(found[0])), text)
    return text + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the vkpjrt command, such as target/debug/vkpjrt")
    usual = [name for name in (*GPUS, *CPUS) if name != "mali-g610"]
    parser.add_argument("names", nargs="*", default=usual, help="mali-g610 needs the command for arm64")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a fact has changed")
    options = parser.parse_args()
    for name in options.names:
        profile = stored(name, ask_driver(options.command.resolve(), name))
        path = FOLDER / f"{name}.json"
        if not options.check:
            path.write_text(readable(profile))
        elif json.loads(path.read_text()) | {"source": profile["source"]} != profile:
            sys.exit(f"{path.name} differs from what the driver reports:\n{readable(profile)}")


if __name__ == "__main__":
    main()
