"""Builds a C archive and a wheel for each system that this machine can build for."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import cross
from cross import ROOT, System

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]


def archive(system: System, build: Path, destination: Path) -> Path:
    """Holds one folder, laid out as `make install` lays out its prefix."""
    name = f"vkpjrt-{VERSION}-{system.name}"
    with tempfile.TemporaryDirectory() as staging:
        prefix = Path(staging, name)
        arguments = [path.as_posix() for path in (ROOT / "scripts/install.sh", build, prefix)]
        subprocess.run(["sh", *arguments, system.name.split("-")[0]], check=True, stdout=subprocess.DEVNULL)
        shutil.copy(ROOT / "LICENSE", prefix)
        kind = "zip" if system == cross.WINDOWS else "gztar"
        return Path(shutil.make_archive(str(destination / name), kind, staging, name))


def wheel(system: System, build: Path, destination: Path) -> Path:
    variables = {"VKPJRT_WHEEL_BUILD": str(build), "VKPJRT_WHEEL_PLATFORM": str(system.wheel_platform)}
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={destination}"]
    subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return destination / f"vkpjrt-{VERSION}-py3-none-{system.wheel_platform}.whl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=f"of {', '.join(cross.SYSTEMS)}")
    parser.add_argument("--unoptimised", action="store_true", help="build sooner, and not for release")
    parser.add_argument("--to", type=Path, default=ROOT / "dist", help="default: dist")
    given = parser.parse_args()
    if unknown := [name for name in given.systems if name not in cross.SYSTEMS]:
        parser.error(f"there is no system {unknown[0]}; the systems are {', '.join(cross.SYSTEMS)}")

    made, destination = [], given.to.resolve()
    for system in map(cross.SYSTEMS.__getitem__, given.systems or cross.SYSTEMS):
        if not given.systems and (reason := cross.obstacle(system)):
            print(f"Skipped {system.name}: {reason}")
            continue
        build = cross.build(system, optimised=not given.unoptimised)
        made.append(archive(system, build, destination))
        if system.wheel_platform:
            made.append(wheel(system, build, destination))
    if not made:
        raise SystemExit("Nothing could be built.")
    print(*made, sep="\n")


if __name__ == "__main__":
    main()
