#!/bin/bash
# Usage: gpu-drivers.sh amd64|arm64 FOLDER. Unpacks Mesa's GPU drivers and their shims from Debian, for on-gpu.sh.
# Debian builds Mali's driver only for arm64, so that folder gets an emulator too.
# Nothing is installed on the system, and no package's scripts are run.
set -euo pipefail

fail() {
    echo "$*" >&2
    exit 1
}

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[ -f $keyring ] && [ "$(uname -m)" = x86_64 ] || fail "Mesa's GPU drivers are unpacked only on Debian for x86-64."
# The archive that the system takes its own release from.
# shellcheck disable=SC2016
archive=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v release="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$1 == release && !seen++ { print $2 }')
[ -n "$archive" ] || fail "apt's sources name no archive of Debian."

architecture=$1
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

unpack_drivers() {
    local package
    mkdir -p lists/partial cache/archives/partial empty
    touch status
    printf "deb [signed-by=$keyring] %s %s main\n" "$archive" trixie "$archive" trixie-backports > sources.list
    private_apt update
    private_apt install mesa-vulkan-drivers mesa-drm-shim > /dev/null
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

echo "Unpacking Mesa's GPU drivers for $architecture from Debian's trixie-backports"
unpack_drivers
if [ "$architecture" = arm64 ]; then unpack_emulator; else build_intel_shim; fi
