#!/bin/sh
# Usage: on-wine.sh PROGRAM.exe ARGUMENT...
# Runs a Windows program under Wine, with no display, on Debian's lavapipe. Run `make system-tools` first.
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
[ -e "$tools/wine.done" ] || { echo "There is no Wine in $tools: run make system-tools." >&2; exit 2; }

unset DISPLAY WAYLAND_DISPLAY LD_LIBRARY_PATH VK_ICD_FILENAMES VK_INSTANCE_LAYERS VK_LAYER_PATH
unset VKPJRT_LIBRARY VKPJRT_TEST_MESA22 VKPJRT_TEST_SWIFTSHADER VKPJRT_TEST_RADV
unset VKPJRT_TEST_PJRT_HEADERS PYTHONPATH
export WINEPREFIX="${WINEPREFIX:-$tools/wine/prefix}" WINEDEBUG="${WINEDEBUG:--all}"
export WINESERVER=/usr/lib/wine/wineserver64 XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$tools}"
export VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.json LC_ALL=C.UTF-8
export VKPJRT_TEST_MESA26=$VK_DRIVER_FILES
# Wine must not fetch Mono or Gecko, or start a debugger. NumPy needs the ucrtbase.dll beside python.exe.
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase=n,b;${WINEDLLOVERRIDES:-}"
# Wine has its paths built in, so its /usr covers the system's, for this command alone.
# shellcheck disable=SC2016
exec unshare --map-root-user --mount \
    sh -c 'mount --bind "$0" /usr && exec /usr/lib/wine/wine64 "$@"' "$tools/wine/usr" "$@"
