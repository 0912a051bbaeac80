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
python=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin/python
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
    printf '%s [signed-by=%s] %s %s main\n' \
        deb $keyring "$archive" trixie \
        deb $keyring "$archive" trixie-backports \
        deb-src $keyring "$archive" trixie-backports > sources.list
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

# Debian ships no shim for Intel, so it is built from the source of the same Mesa, without meson.
build_intel_shim() {
    private_apt download libdrm-dev
    private_apt source --download-only mesa > /dev/null
    dpkg-deb -x libdrm-dev_*.deb drm
    mkdir -p mesa/generated/dev
    tar -xf mesa_*.orig.tar.* -C mesa --strip-components=1 --wildcards --no-wildcards-match-slash \
        '*/include' '*/src/'{c11,compiler,drm-shim,intel,util}
    cd mesa
    "$python" -m pip install -q --target packages mako
    export PYTHONPATH=$PWD/packages
    "$python" src/intel/dev/gen_wa_helpers.py src/intel/dev/mesa_defs.json generated/dev/intel_wa.{h,c}
    "$python" src/intel/dev/intel_device_info_gen_h.py generated/dev/intel_device_info_gen.h
    ln -s . generated/intel
    echo '#define MESA_GIT_SHA1 ""' > generated/git_sha1.h
    cat > generated/unused.c <<'END'
int intel_device_info_from_json(const char *path, void *info) { return 0; }
const char *util_get_process_name(void) { return "shim"; }
END
    cc -shared -fPIC -w -std=gnu11 -fvisibility=hidden -ffunction-sections -fdata-sections \
        -Wl,--gc-sections,-z,defs -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DNDEBUG -DMESA_DEBUG=0 \
        -DUSE_GCC_ATOMIC_BUILTINS -DHAVE_{PTHREAD,SYSCONF,STRUCT_TIMESPEC,ENDIAN_H,MEMFD_CREATE,LIBDRM} \
        -DHAVE_{LINUX_FUTEX_H,SECURE_GETENV,THRD_CREATE,FUNC_ATTRIBUTE_VISIBILITY,FUNC_ATTRIBUTE_PACKED} \
        -Iinclude -Isrc{,/util,/intel,/intel/dev} -Igenerated{,/dev} -I../drm/usr/include{,/libdrm} \
        generated/{unused,dev/intel_wa}.c src/intel/tools/intel_noop_drm_shim.c src/drm-shim/{device,drm_shim}.c \
        src/intel/dev/{intel_device_info,i915/intel_device_info,intel_debug}.c \
        src/util/{anon_file,futex,hash_table,log,os_file,os_misc,ralloc,set,simple_mtx}.c \
        src/util/{u_call_once,u_debug,u_printf,vma}.c \
        -l:libdrm.so.2 -o "$root/usr/lib/x86_64-linux-gnu/libintel_noop_drm_shim.so"
}

echo "Unpacking Mesa's GPU drivers for $architecture from Debian's trixie-backports"
unpack_drivers
if [ "$architecture" = arm64 ]; then unpack_emulator; else build_intel_shim; fi
