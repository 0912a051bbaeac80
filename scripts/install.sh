#!/bin/sh
# Usage: install.sh BUILD_FOLDER PREFIX [linux|macos|windows|android]. Packagers may set DESTDIR.
set -eu
build=$1 prefix=$2
root=$(dirname "$0")/..
to=${DESTDIR:-}$prefix
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml" | head -n 1)
case $(uname) in
    Darwin) system=${3:-macos} ;;
    MINGW* | MSYS*) system=${3:-windows} ;;
    *) system=${3:-linux} ;;
esac

# Usage: put MODE FILE PATH_UNDER_PREFIX
put() {
    mkdir -p "$(dirname "$to/$3")"
    install -m "$1" "$2" "$to/$3"
}

fill_in() {
    mkdir -p "$to/lib/$2"
    sed -e "s|@VERSION@|$version|" -e "s|@LIBRARY@|$library|" -e "s|@SONAME@|$soname|" \
        -e "s|@SYSTEM_LIBRARIES@|$system_libraries|" "$root/packaging/$1" > "$to/lib/$2/$1"
    chmod 644 "$to/lib/$2/$1"
}

system_libraries="-lpthread -ldl -lm"
case $system in
    linux)
        library=lib/libvkpjrt.so.$version soname=libvkpjrt.so.0
        put 755 "$build/vkpjrt" bin/vkpjrt
        put 755 "$build/libvkpjrt.so" "$library"
        ln -sf "libvkpjrt.so.$version" "$to/lib/$soname"
        ln -sf $soname "$to/lib/libvkpjrt.so"
        ;;
    macos)
        library=lib/libvkpjrt.0.dylib soname=@rpath/libvkpjrt.0.dylib
        put 755 "$build/vkpjrt" bin/vkpjrt
        put 755 "$build/libvkpjrt.dylib" $library
        ln -sf libvkpjrt.0.dylib "$to/lib/libvkpjrt.dylib"
        ;;
    windows)
        library=bin/vkpjrt.dll soname=vkpjrt.dll
        put 755 "$build/vkpjrt.exe" bin/vkpjrt.exe
        put 755 "$build/vkpjrt.dll" $library
        # MSVC and MinGW name the import library differently, and each finds and reads this one.
        if [ -e "$build/vkpjrt.dll.lib" ]; then imports=vkpjrt.dll.lib; else imports=libvkpjrt.dll.a; fi
        put 644 "$build/$imports" lib/vkpjrt.lib
        ;;
    android)
        library=lib/libvkpjrt.so soname=libvkpjrt.so system_libraries="-llog -ldl -lm"
        # Without the NDK only the archive is built.
        if [ -e "$build/libvkpjrt.so" ] || [ ! -e "$build/libvkpjrt_static.a" ]; then
            put 755 "$build/vkpjrt" bin/vkpjrt
            put 755 "$build/libvkpjrt.so" $library
        fi
        ;;
    *) echo "The systems are linux, macos, windows and android, not $system." >&2; exit 2 ;;
esac

put 644 "$root/include/vkpjrt.h" include/vkpjrt.h
if [ -e "$to/$library" ]; then fill_in vkpjrt.pc pkgconfig; fi
# A plain `cargo build` makes no archive.
if [ -e "$build/libvkpjrt_static.a" ] && [ "$system" != windows ]; then
    put 644 "$build/libvkpjrt_static.a" lib/libvkpjrt.a
    fill_in vkpjrt-static.pc pkgconfig
fi
fill_in vkpjrt-config.cmake cmake/vkpjrt
fill_in vkpjrt-config-version.cmake cmake/vkpjrt
echo "Installed vkpjrt $version in $to."
if [ "$system" = linux ]; then echo "If that is a system folder, run ldconfig."; fi
