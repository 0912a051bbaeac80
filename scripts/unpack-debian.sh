#!/bin/bash
# Usage: unpack-debian.sh gpu-drivers|arm-drivers|wine|spirv-cross FOLDER.
# Unpacks programs from Debian's trixie, with all that they need. Debian builds Mali's driver only for arm64.
# Nothing is installed on the system, and no package's scripts are run.
set -euo pipefail

fail() {
    echo "$*" >&2
    exit 1
}

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[ -f $keyring ] && [ "$(uname -m)" = x86_64 ] || fail "Debian's packages are unpacked only on Debian for x86-64."
# The archive that the system takes its own release from.
# shellcheck disable=SC2016
archive=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v release="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$1 == release && !seen++ { print $2 }')
[ -n "$archive" ] || fail "apt's sources name no archive of Debian."

kind=$1
if [ "$kind" = arm-drivers ]; then architecture=arm64; else architecture=amd64; fi
mkdir -p "$2"
root=$(cd "$2" && pwd)
scripts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Private state alone would not stop apt from installing on the system: Download-Only and a false dpkg do.
private_apt() {
    apt-get -qq -y -t trixie-backports \
        -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/empty" \
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" \
        -o Dir::State::extended_states="$work/extended" -o Dir::Cache="$work/cache" \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture,amd64" \
        -o APT::Install-Recommends=false -o APT::Sandbox::User="$(id -un)" \
        -o APT::Get::Download-Only=true -o Dir::Bin::dpkg=/bin/false -o Debug::NoLocking=true \
        -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false \
        -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o APT::Update::Error-Mode=any "$@"
}

unpack() {
    local package
    mkdir -p lists/partial cache/archives/partial empty
    touch status
    printf "deb [signed-by=$keyring] %s %s main\n" "$archive" trixie "$archive" trixie-backports > sources.list
    private_apt update
    private_apt install "$@" > /dev/null
    for package in cache/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --exclude=./usr/share/{doc,locale,man}
    done
}

unpack_emulator() {
    private_apt download qemu-user:amd64
    dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -x -C "$root" ./usr/bin/qemu-aarch64
}

build_intel_shim() {
    private_apt download libdrm-dev
    dpkg-deb -x libdrm-dev_*.deb drm
    cc -shared -fPIC -std=gnu2x -Wall -Wextra -isystem drm/usr/include -isystem drm/usr/include/libdrm \
        "$scripts/intel-shim.c" -o "$root/usr/lib/x86_64-linux-gnu/libintel_noop_drm_shim.so"
}

# What the scripts of Wine's package would do: it loads MinGW's zlib only if that is marked as its own.
mark_zlib() {
    local zlib=$root/usr/x86_64-w64-mingw32/lib/zlib1.dll
    { head -c 64 "$zlib"; printf 'Wine builtin DLL'; head -c 16 /dev/zero; tail -c +97 "$zlib"; } \
        > "$root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll"
}

echo "Unpacking $kind from Debian's trixie and its backports"
case $kind in
    gpu-drivers)
        unpack mesa-vulkan-drivers mesa-drm-shim
        build_intel_shim
        ;;
    arm-drivers)
        unpack mesa-vulkan-drivers mesa-drm-shim python3
        unpack_emulator
        ln -s usr/lib "$root/lib"
        ;;
    wine)
        unpack mesa-vulkan-drivers wine wine64 xkb-data dash libc-bin
        mark_zlib
        ;;
    spirv-cross) unpack spirv-cross ;;
    *) fail "The kinds are gpu-drivers, arm-drivers, wine and spirv-cross, not $kind." ;;
esac
