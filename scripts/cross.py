"""Compiles for each supported system. `make cross-tools` installs what that needs on Linux."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUST, ZIG = ROOT / ".tools/cross-rust/bin", ROOT / ".tools/zig/bin"
#: jaxlib's own wheels need 2.27.
GLIBC = "2.17"
MACOS_VERSION = "13.0"
ANDROID_API = 29
ANDROID_LINKER = "CARGO_TARGET_AARCH64_LINUX_ANDROID_LINKER"
# Zig links its own builtins in place of Rust's, so other crates must not use the generic code that an
# unoptimised build of those would share with them.
BUILD_STD = ("-Zbuild-std=std,panic_unwind", "--config=profile.dev.package.compiler_builtins.opt-level=2")


@dataclass(frozen=True)
class System:
    name: str
    #: Rust's name for it.
    target: str
    #: `None` where JAX does not run.
    wheel_platform: str | None


def _manylinux(machine: str) -> System:
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{machine}"
    return System(f"linux-{machine}", f"{machine}-unknown-linux-gnu", tag)


# Linking for MSVC needs Microsoft's libraries. Either DLL serves programs of both compilers.
WINDOWS = System("windows-x86_64", f"x86_64-pc-windows-{'msvc' if os.name == 'nt' else 'gnu'}", "win_amd64")
MACOS = System("macos-arm64", "aarch64-apple-darwin", f"macosx_{MACOS_VERSION.replace('.', '_')}_arm64")
ANDROID = System("android-arm64", "aarch64-linux-android", None)
SYSTEMS = {it.name: it for it in (_manylinux("x86_64"), _manylinux("aarch64"), WINDOWS, MACOS, ANDROID)}


def obstacle(system: System) -> str | None:
    """Why this machine cannot build for the system."""
    if not _has_standard_library(system.target) and not _builds_standard_library(system):
        return f"Rust lacks {system.target}: run `make cross-tools`, or `rustup target add {system.target}`"
    if _links_with_zig(system) and not shutil.which("cargo-zigbuild", path=_environment()["PATH"]):
        return "the linker is missing: run `make cross-tools`"
    return None


def build(system: System, optimised: bool, *options: str) -> Path:
    """Gives the folder of the libraries and the command. Unoptimised, they build several times sooner."""
    if reason := obstacle(system):
        raise SystemExit(f"cannot build for {system.name}: {reason}")
    packages, variables = ["-p", "vkpjrt", "--features", "command", "--lib", "--bins"], {}
    if system == ANDROID and (ndk := os.environ.get("ANDROID_NDK_HOME")):
        variables = _ndk_tools(Path(ndk))
    elif system == ANDROID:
        # With no linker and no C compiler there is only the archive, which an app links with its own NDK.
        # Cargo would link the shared library on the way, so `true` stands in for that.
        packages, variables = [], {"CARGO_FEATURE_NO_NEON": "1", ANDROID_LINKER: "true"}
    # On Windows an archive would suit only the compiler that made it.
    if system != WINDOWS:
        packages += ["-p", "vkpjrt-static"]
    _cargo_for(system, "build", *packages, *(["--release"] if optimised else []), *options, **variables)
    return _target_folder() / system.target / ("release" if optimised else "debug")


def run_tests(system: System, emulator: Path) -> None:
    runner = f"CARGO_TARGET_{system.target.upper().replace('-', '_')}_RUNNER"
    _cargo_for(
        system, "test", "--features", "command", "--tests", "--no-fail-fast", **{runner: str(emulator)}
    )


def type_check() -> None:
    """The library and the command, for each other system whose standard library is here."""
    wanted = ["x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu", MACOS.target, ANDROID.target]
    targets = [target for target in wanted if _has_standard_library(target)]
    for target in sorted({*wanted} - {*targets}):
        print(f"Skipped {target}: its standard library is not installed.")
    # Some dependencies compile C, which no check reads.
    no_compiler = {
        f"{tool}_{target}": str(ROOT / "scripts/no-compiler.sh")
        for target in targets
        for tool in ("CC", "AR", "CC_MASM_ASM")
    }
    if targets:
        chosen = (f"--target={target}" for target in targets)
        # A real build must not find the empty archives that this leaves.
        folder = f"--target-dir={_target_folder() / 'check'}"
        _run("cargo", "check", "--features", "command", folder, *chosen, **no_compiler)


def _cargo_for(system: System, verb: str, *arguments: str, **variables: str) -> None:
    program = "cargo-zigbuild" if _links_with_zig(system) else "cargo"
    target = f"{system.target}.{GLIBC}" if system.name.startswith("linux") else system.target
    standard_library = BUILD_STD if _builds_standard_library(system) else ()
    linker = _lld_for_macos() if system == MACOS and _links_with_zig(system) else ()
    _run(
        program,
        "zigbuild" if verb == "build" and program != "cargo" else verb,
        "--target",
        target,
        *standard_library,
        *linker,
        *arguments,
        **variables,
    )


def _links_with_zig(system: System) -> bool:
    """Zig brings each system's C library, and on Linux an old one."""
    native = {"Windows": WINDOWS, "Darwin": MACOS}.get(platform.system())
    return system not in (native, ANDROID)


def _lld_for_macos() -> tuple[str, ...]:
    """Zig's linker ignores the list of exports. Rust's takes it, and Zig's stub of libSystem."""
    python = _environment().get("CARGO_ZIGBUILD_PYTHON_PATH", sys.executable)
    package = subprocess.check_output([python, "-c", "import ziglang; print(ziglang.__file__)"], text=True)
    folder = _target_folder() / "macos-libraries"
    folder.mkdir(parents=True, exist_ok=True)
    # As in Apple's SDK, libc and libm are libSystem. The libc crate names iconv, of which we call nothing.
    for name in ("System", "c", "m", "iconv"):
        shutil.copy(Path(package.strip()).parent / "lib/libc/darwin/libSystem.tbd", folder / f"lib{name}.tbd")
    setting = f"--config=target.{MACOS.target}"
    return f"{setting}.linker='rust-lld'", f"{setting}.rustflags=['-Lnative={folder}']"


def _has_standard_library(target: str) -> bool:
    return any((_rust_libraries() / target / "lib").glob("libstd-*.rlib"))


def _builds_standard_library(system: System) -> bool:
    """conda-forge has none for MinGW."""
    return system == WINDOWS and RUST.exists() and not _has_standard_library(system.target)


def _rust_libraries() -> Path:
    root = subprocess.check_output(["rustc", "--print", "sysroot"], env=_environment(), text=True)
    return Path(root.strip(), "lib/rustlib")


def _ndk_tools(ndk: Path) -> dict[str, str]:
    (tools,) = ndk.glob("toolchains/llvm/prebuilt/*/bin")
    compiler = str(tools / f"{ANDROID.target}{ANDROID_API}-clang")
    return {
        ANDROID_LINKER: compiler,
        f"CC_{ANDROID.target}": compiler,
        f"AR_{ANDROID.target}": str(tools / "llvm-ar"),
    }


def _target_folder() -> Path:
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "cross").resolve()


def _environment() -> dict[str, str]:
    """Our own tools where they are installed, and otherwise the user's."""
    path = os.pathsep.join([*(str(tools) for tools in (RUST, ZIG) if tools.exists()), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "CARGO_TARGET_DIR": str(_target_folder())}
    variables |= {"CARGO_PROFILE_DEV_OPT_LEVEL": "0", "MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION}
    if ZIG.exists():
        variables["CARGO_ZIGBUILD_PYTHON_PATH"] = str(ZIG / "python")
    if RUST.exists():
        # For -Zbuild-std. It is set for every target, or build scripts would run again at each change.
        variables["RUSTC_BOOTSTRAP"] = "1"
    return variables


def _run(*arguments: str, **variables: str) -> None:
    command = [*arguments, "--locked"]
    if subprocess.run(command, cwd=ROOT, env=_environment() | variables, stdout=sys.stderr).returncode:
        raise SystemExit(f"failed: {' '.join(command)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("check", help="type-check the other systems")
    building = actions.add_parser("build", help="build unoptimised, and print the folder")
    building.add_argument("system", choices=SYSTEMS)
    given = parser.parse_args()
    if given.action == "check":
        type_check()
    else:
        print(build(SYSTEMS[given.system], optimised=False))
