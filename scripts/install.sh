#!/bin/sh
# Usage: install.sh BUILD_FOLDER PREFIX. Packagers may set DESTDIR.
set -eu
build=$1 prefix=$2
root=$(dirname "$0")/..
to=${DESTDIR:-}$prefix
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml" | head -n 1)

install -D -m 644 "$root/include/vkpjrt.h" "$to/include/vkpjrt.h"
install -D "$build/vkpjrt" "$to/bin/vkpjrt"
install -D "$build/libvkpjrt.so" "$to/lib/libvkpjrt.so.$version"
ln -sf "libvkpjrt.so.$version" "$to/lib/libvkpjrt.so.0"
ln -sf libvkpjrt.so.0 "$to/lib/libvkpjrt.so"

fill_in() {
    sed "s/@VERSION@/$version/" "$root/packaging/$1" | install -D -m 644 /dev/stdin "$to/lib/$2/$1"
}
fill_in vkpjrt.pc pkgconfig
# A plain `cargo build` makes no archive.
if [ -e "$build/libvkpjrt_static.a" ]; then
    install -m 644 "$build/libvkpjrt_static.a" "$to/lib/libvkpjrt.a"
    fill_in vkpjrt-static.pc pkgconfig
fi
fill_in vkpjrt-config.cmake cmake/vkpjrt
fill_in vkpjrt-config-version.cmake cmake/vkpjrt
echo "Installed vkpjrt $version in $to. If that is a system folder, run ldconfig."
