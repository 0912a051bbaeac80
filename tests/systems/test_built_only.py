"""What can be known of the builds that nothing here can run: macOS and Android, and the release workflow."""

import json
import re
import zipfile

import command_line
import cross
import releases
from helpers import ROOT, run
from releases import HOURS, llvm, release, tool


def test_the_macos_library_exports_the_header_and_needs_only_the_system():
    library = release(cross.MACOS.name).prefix / "lib/libvkpjrt.dylib"
    exported = llvm("nm", "--extern-only", "--defined-only", "--format=just-symbols", library).split()
    # The linker's own, and one that the blake3 crate exports for its NEON code.
    foreign = {"_dso_handle", "_mh_dylib_header", "blake3_compress_in_place_portable"}
    assert {name.removeprefix("_") for name in exported} - foreign == releases.interface()
    own, *needed = re.findall(r"\t(\S+)", llvm("objdump", "--macho", "--dylibs-used", library))
    assert own == "@rpath/libvkpjrt.0.dylib"
    assert needed and all(name.startswith("/usr/lib/") for name in needed)

    headers = llvm("objdump", "--macho", "--private-headers", library)
    # Apple's processors run only signed code, and dyld never unloads a library with thread-local variables.
    assert "ARM64" in headers and "LC_CODE_SIGNATURE" in headers and "MH_HAS_TLV_DESCRIPTORS" in headers
    oldest = re.search(r"minos (\d+)\.(\d+)", headers)
    assert cross.MACOS.wheel_platform == f"macosx_{oldest[1]}_{oldest[2]}_arm64"


def test_the_macos_wheel_has_the_library_and_the_command():
    names = zipfile.ZipFile(release(cross.MACOS.name).wheel).namelist()
    assert "vkpjrt/libvkpjrt.dylib" in names and any(name.endswith(".data/scripts/vkpjrt") for name in names)


def test_a_program_links_with_the_macos_archive(tmp_path):
    prefix = release(cross.MACOS.name).prefix
    program = releases.compile_c(
        "aarch64-macos", prefix, "examples/c/first.c", tmp_path / "first", "-lvkpjrt"
    )
    assert "@rpath/libvkpjrt.0.dylib" in llvm("objdump", "--macho", "--dylibs-used", program)


def test_moltenvks_kernels_translate_to_metal(tmp_path):
    """MoltenVK translates with SPIRV-Cross. The device check has a kernel of every template and type."""
    root = tool("spirv-cross")
    libraries = root / "usr/lib/x86_64-linux-gnu"
    translator = (
        libraries / "ld-linux-x86-64.so.2",
        "--library-path",
        libraries,
        root / "usr/bin/spirv-cross",
    )
    command = (command_line.PROGRAM, "check", "--json", "--no-speed")
    variables = {"VKPJRT_PROFILE": "m1-moltenvk", "VKPJRT_DUMP_DIR": tmp_path, "VK_INSTANCE_LAYERS": None}
    assert json.loads(run(*command, cwd=tmp_path, timeout=HOURS, **variables).stdout)["failures"] == []
    # Metal has no f64, but under a profile a program in f64 still runs.
    programs = [it for it in tmp_path.glob("*/") if "f64" not in (it / "source.mlir").read_text()]
    kernels = [kernel for program in programs for kernel in program.glob("*.spv")]
    assert len(kernels) > 100
    for kernel in kernels:
        assert "kernel void" in run(*translator, "--msl", "--msl-version", "30000", kernel).stdout
    print(f"{len(kernels)} kernels")


def test_the_android_archive_defines_the_header():
    archive = release(cross.ANDROID.name).prefix / "lib/libvkpjrt.a"
    defined = llvm("nm", "--extern-only", "--defined-only", "--format=just-symbols", "--quiet", archive)
    assert releases.interface() <= set(defined.split())
    assert set(re.findall(r"^Arch: (\w+)", llvm("readobj", archive), re.MULTILINE)) == {"aarch64"}


def test_the_workflow_is_well_formed():
    workflows = list(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    run(tool("inspectors") / "bin/actionlint", *workflows)
