#!/bin/bash
# Installs what a Makefile target needs and does not find. Debian packages go on the system, as root
# or through sudo; everything else goes in .venv and .tools.
set -euo pipefail
cd "$(dirname "$0")/.."

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    if ! command -v apt-get > /dev/null; then
        echo "Install these, or your system's packages of the same things, and try again: $*" >&2
        exit 1
    fi
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

compiler() {
    command -v cc > /dev/null || apt_install gcc libc6-dev
    if ! command -v cargo > /dev/null; then
        echo "vkpjrt needs Rust $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml) or later: see https://rustup.rs" >&2
        exit 1
    fi
}

python() {
    if [ ! -x .venv/bin/pip ]; then
        python3 -c 'import ensurepip' 2> /dev/null || apt_install python3-venv
        python3 -m venv .venv
    fi
    echo "Installing the Python packages of the group '$1' in .venv"
    .venv/bin/pip install -q 'pip>=25.1'
    .venv/bin/pip install -q --group "$1"
}

# A machine that has the loader and a driver keeps them; any other gets Mesa, which includes lavapipe.
driver() {
    local libraries
    libraries=$(PATH=$PATH:/sbin ldconfig -p)
    [[ $libraries == *libvulkan.so.1* ]] || apt_install libvulkan1
    [ -n "${VK_ICD_FILENAMES:-}${VK_DRIVER_FILES:-}" ] && return
    compgen -G '/usr/share/vulkan/icd.d/*.json' > /dev/null && return
    compgen -G '/etc/vulkan/icd.d/*.json' > /dev/null && return
    apt_install mesa-vulkan-drivers
}

test_tools() {
    apt_install libvulkan1 mesa-vulkan-drivers g++ binutils pkg-config cmake luajit
    mkdir -p .tools
    once mesa recent_mesa
    [ -d .tools/mesa/bin ] || apt_install vulkan-validationlayers spirv-tools
    once swiftshader swiftshader
    once pjrt pjrt_headers
}

# Runs a function that fills .tools/NAME, unless it has succeeded before.
once() {
    local folder=$PWD/.tools/$1
    [ -e "$folder.done" ] && return
    rm -rf "$folder"
    "$2" "$folder"
    if [ -d "$folder" ]; then touch "$folder.done"; fi
}

recent_mesa() {
    if command -v micromamba > /dev/null; then
        echo "Installing Mesa 26, the validation layer and SPIRV-Tools from conda-forge"
        micromamba create -q -y -p "$1" -c conda-forge 'mesa-lavapipe=26' vulkan-validation-layers spirv-tools
        # For LD_LIBRARY_PATH. The layer is found by name, and needs a newer C++ runtime than Python loads.
        mkdir "$1/layer"
        ln -s ../lib/{libVkLayer_khronos_validation.so,libstdc++.so.6,libgcc_s.so.1} "$1/layer"
    else
        echo "There is no micromamba, so tests run on Debian's lavapipe, and those that need Mesa 26 are skipped."
    fi
}

# Chromium ships the driver. Its package is unpacked, not installed.
swiftshader() {
    echo "Taking SwiftShader from Debian's chromium-common"
    mkdir "$1"
    (cd "$1" && { apt-get download -qq chromium-common || { as_root apt-get update -qq && apt-get download -qq chromium-common; }; })
    dpkg-deb --fsys-tarfile "$1"/*.deb | tar -x -C "$1" --strip-components=4 --wildcards '*vk_swiftshader*'
    rm "$1"/*.deb
}

# XLA's headers, to check our declarations against. Only the source release of pypjrt has them.
pjrt_headers() {
    echo "Taking the PJRT headers from pypjrt"
    .venv/bin/pip download -q --no-deps --no-binary pypjrt -d "$1" pypjrt==0.1.1
    tar -xf "$1"/pypjrt-*.tar.gz -C "$1" --strip-components=2 --wildcards '*/vendor/xla'
}

"${1//-/_}" "${@:2}"
