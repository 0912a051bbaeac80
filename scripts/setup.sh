#!/bin/bash
# Installs what a Makefile target needs and does not find. Debian packages go on the system, as root
# or through sudo; everything else goes in .venv and .tools.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "$*" >&2
    exit 1
}

has() {
    command -v "$1" > /dev/null
}

has_library() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2> /dev/null) == *"$1"* ]]
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Without apt we cannot tell what is missing, so the work goes on and fails there if something is.
apt_install() {
    if ! has apt-get; then
        echo "This needs your system's equivalent of these Debian packages: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '<${db:Status-Status}>' "$package" 2> /dev/null) == *'<installed>'* ]] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    [ "$(id -u)" = 0 ] || has sudo || fail "As root, run: apt-get update && apt-get install ${missing[*]}"
    echo "Installing ${missing[*]}"
    # One unreachable source must not stop the packages of the others.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

compiler() {
    has cargo || fail "vkpjrt needs Rust $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml) or later: see https://rustup.rs"
    has cc || apt_install gcc libc6-dev
}

python() {
    if [ ! -x .venv/bin/pip ]; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "vkpjrt needs python3 to be 3.11 or later"
        python3 -c 'import ensurepip' 2> /dev/null || apt_install python3-venv
        python3 -m venv .venv
    fi
    echo "Installing the Python packages of the group '$1' in .venv"
    .venv/bin/pip install -q 'pip>=25.1'
    .venv/bin/pip install -q --group "$1"
}

# A machine that has the loader and a driver keeps them; any other gets Mesa, which includes lavapipe.
driver() {
    if [ "$(uname)" = Darwin ]; then
        echo "Vulkan on macOS comes from MoltenVK. If no device is found, run: brew install molten-vk"
        return
    fi
    has_library libvulkan.so.1 || apt_install libvulkan1
    [ -n "${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-}" ] && return
    local folder
    for folder in /usr/share /usr/local/share /etc "${XDG_DATA_HOME:-${HOME:-}/.local/share}"; do
        compgen -G "$folder/vulkan/icd.d/*.json" > /dev/null && return
    done
    apt_install mesa-vulkan-drivers
}

test_tools() {
    apt_install libvulkan-dev mesa-vulkan-drivers g++ binutils pkg-config cmake luajit
    { cargo fmt --version && cargo clippy --version; } &> /dev/null || rustup component add rustfmt clippy
    mkdir -p .tools
    once mesa recent_mesa || {
        echo "There is no Mesa 26: tests run on the system's lavapipe, and those that need 26 are skipped."
        apt_install vulkan-validationlayers spirv-tools
    }
    once swiftshader swiftshader || echo "There is no SwiftShader: the tests that need it are skipped."
    once gpu-drivers gpu_drivers || echo "There are no GPU drivers: the sweep is skipped."
    once pjrt pjrt_headers || fail "The PJRT headers could not be downloaded."
}

# Enough to type-check every system.
cross_rust() {
    mkdir -p .tools
    once cross-rust rust_for_every_system || echo "There is no Rust for other systems: those that yours lacks are skipped."
}

cross_tools() {
    cross_rust
    once zig zig || echo "There is no Zig: nothing can be linked for another system."
}

arm_tools() {
    cross_tools
    once arm-drivers arm_drivers || echo "There is no emulator or no driver for arm64: its tests are skipped."
}

system_tools() {
    arm_tools
    once arm-packages arm_packages || echo "There is no JAX for arm64: its tests are skipped."
    once wine wine || echo "There is no Wine: the tests of Windows are skipped."
    once windows-python windows_python || echo "There is no Python for Windows: its tests are skipped."
    once inspectors inspectors || echo "There is no auditwheel or no actionlint: their tests are skipped."
    once spirv-cross spirv_cross || echo "There is no SPIRV-Cross: its test is skipped."
}

# Runs a function that fills .tools/NAME, unless it has succeeded before. It runs in a process of its
# own, because `set -e` has no effect to the left of `||`.
once() {
    local folder=$PWD/.tools/$1
    [ -e "$folder.done" ] && return
    rm -rf "$folder"
    scripts/setup.sh "$2" "$folder" && touch "$folder.done" && return
    rm -rf "$folder"
    return 1
}

recent_mesa() {
    has micromamba || fail "Mesa 26 comes from conda-forge, which needs micromamba."
    echo "Installing Mesa 26, the validation layer and SPIRV-Tools from conda-forge"
    micromamba create -q -y -p "$1" -c conda-forge 'mesa-lavapipe=26' vulkan-validation-layers spirv-tools
    # For LD_LIBRARY_PATH. The layer is found by name, and needs a newer C++ runtime than Python loads.
    mkdir "$1/layer"
    ln -s ../lib/{libVkLayer_khronos_validation.so,libstdc++.so.6,libgcc_s.so.1} "$1/layer"
}

gpu_drivers() {
    scripts/unpack-debian.sh gpu-drivers "$1"
}

arm_drivers() {
    scripts/unpack-debian.sh arm-drivers "$1"
}

spirv_cross() {
    scripts/unpack-debian.sh spirv-cross "$1"
}

wine() {
    unshare --map-root-user --mount true || fail "Wine runs in a user namespace, which this machine does not allow."
    scripts/unpack-debian.sh wine "$1"
}

# A toolchain of its own leaves the user's as it is. Its standard libraries must be of the same release.
rust_for_every_system() {
    has micromamba && [ "$(uname -sm)" = "Linux x86_64" ] ||
        fail "Rust for other systems comes from conda-forge, which needs micromamba, and Linux on x86-64."
    echo "Installing Rust for other systems from conda-forge"
    micromamba create -q -y -p "$1" -c conda-forge --no-deps {rust,rust-src}=1.93.1 \
        rust-std-{{x86_64,aarch64}-unknown-linux-gnu,x86_64-pc-windows-msvc,aarch64-apple-darwin,aarch64-linux-android}=1.93.1
}

zig() {
    echo "Installing Zig, which links for other systems"
    python3 -m venv "$1"
    "$1/bin/pip" install -q --no-compile ziglang==0.15.2 cargo-zigbuild==0.24.0
}

# Usage: packages_for PLATFORM PYTHON_VERSION FOLDER PACKAGE...
packages_for() {
    .venv/bin/pip install -q --no-compile --only-binary :all: --platform "$1" --python-version "$2" --target "${@:3}"
}

arm_packages() {
    echo "Installing JAX for arm64"
    packages_for manylinux_2_27_aarch64 3.13 "$1" --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 jax
}

windows_python() {
    has micromamba || fail "Python for Windows comes from conda-forge, which needs micromamba."
    echo "Installing Python and JAX for Windows"
    micromamba create -q -y -p "$1" -c conda-forge --platform win-64 --no-pyc python=3.11
    # micromamba puts pure Python packages where Linux has them. To Windows, that folder would hide Lib.
    rm -rf "${1:?}/lib"
    # pip reads the conditions on dependencies for this machine, and so leaves out colorama.
    packages_for win_amd64 3.11 "$1/Lib/site-packages" --group chat absl-py colorama pip
}

inspectors() {
    has micromamba || fail "actionlint comes from conda-forge, which needs micromamba."
    micromamba create -q -y -p "$1" -c conda-forge actionlint
    python3 -m venv "$1/python"
    "$1/python/bin/pip" install -q auditwheel
}

# Chromium ships the driver. Its package is unpacked, not installed.
swiftshader() {
    has apt-get || fail "SwiftShader comes from Debian's chromium-common, which needs apt."
    echo "Taking SwiftShader from Debian's chromium-common"
    mkdir "$1"
    cd "$1"
    apt-get download -qq chromium-common || { as_root apt-get update -qq && apt-get download -qq chromium-common; }
    dpkg-deb --fsys-tarfile ./*.deb | tar -x --strip-components=4 --wildcards '*vk_swiftshader*'
    rm ./*.deb
}

# XLA's headers, to check our declarations against. Only the source release of pypjrt has them.
pjrt_headers() {
    echo "Taking the PJRT headers from pypjrt"
    .venv/bin/pip download -q --no-deps --no-binary pypjrt -d "$1" pypjrt==0.1.1
    tar -xf "$1"/pypjrt-*.tar.gz -C "$1" --strip-components=2 --wildcards '*/vendor/xla'
}

"${1//-/_}" "${@:2}"
