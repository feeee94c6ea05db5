#!/bin/sh
# Builds a tracing overlay for an UPMEM SDK: a dpu.h, a libdpu.so to link with and a dpu-pkg-config
# that lead an unmodified application through the bridge. Needs nothing else of pimfast.
#
#   build.sh [--no-weave] SDK_HEADERS SDK_LIBRARY PREFIX
#   PATH=PREFIX/bin:$PATH make
#   PIMFAST_TRACE=run.log ./application
#
# With --no-weave, AspectC++ is not needed; run with LD_PRELOAD=PREFIX/libexec/libpimfast-preload.so.
set -eu

weave=yes
if [ "${1-}" = --no-weave ]; then weave=no && shift; fi
if [ $# -ne 3 ]; then
  echo "usage: $0 [--no-weave] FOLDER_OF_dpu.h PATH_OF_libdpu.so PREFIX" >&2
  exit 2
fi
headers=$(realpath -e "$1")
library=$(realpath -e "$2")
if ! grep -q dpu_push_sg_xfer "$headers/dpu.h"; then
  echo "$0: $headers/dpu.h is not that of SDK 2023.1 or later" >&2
  exit 2
fi
mkdir -p "$3"
prefix=$(realpath "$3")
if [ "$prefix/include/dpu" -ef "$headers" ]; then
  echo "$0: $3 is the SDK itself; name a new folder" >&2
  exit 2
fi
mkdir -p "$prefix/bin" "$prefix/include/dpu" "$prefix/lib/pkgconfig" "$prefix/libexec"
cd "$(dirname "$(realpath "$0")")"
aspects=$PWD
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
compiler=${CXX:-c++}

compile() { $compiler -std=c++17 ${CXXFLAGS:--O2} -fPIC -pthread -isystem "$headers" "$@"; }

shared_library() {
  name=$1 && shift
  compile -shared -o "$prefix/libexec/$name" -Wl,-soname,"$name" "$@" -ldl
}

# pimfast brings these two along, built already.
if [ ! -e "$prefix/libexec/libpimfast-recorder.so" ]; then
  (cd "$work" && compile -c "$aspects"/recorder/*.cpp)
  shared_library libpimfast-recorder.so "$work"/*.o
  shared_library libpimfast-preload.so "$work"/*.o preload*.cpp
fi

bridge=bridge.cpp
if [ $weave = yes ]; then
  # AspectC++ gets the bridge with its macros expanded, in a folder that is its project.
  mkdir "$work/recorder"
  cp tracing.ah "$work" && cp recorder/calls.hpp recorder/site.hpp "$work/recorder"
  {
    grep 'include "recorder/' bridge.cpp
    grep -v 'include "recorder/' bridge.cpp | $compiler -E -P -x c++ -
  } > "$work/bridge.cpp"
  bridge=$work/woven.cpp
  (cd "$work" && ag++ --weave_only -p . -a tracing.ah -o woven.cpp bridge.cpp \
    --Xcompiler -std=c++14 -isystem "$headers")
fi
search_path="$prefix/libexec:$(dirname "$library")"
shared_library libpimfast-bridge.so "$bridge" -Wl,--no-as-needed,-rpath,"$search_path" \
  "$prefix/libexec/libpimfast-recorder.so" "$library"

# Links are removed before their names are written to, or the SDK's own files would change.
ln -sfn "$headers"/* "$prefix/include/dpu"
cp --remove-destination include/* "$prefix/include/dpu"
rm "$prefix/include/dpu/dpu.h"
{
  # The SDK's headers have no guard for C++. The bridge renames functions of both.
  printf '#ifdef __cplusplus\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n'
  printf 'extern "C" {\n#endif\n'
  printf '#include "%s"\n' "$headers/dpu.h" "$headers/dpu_memory.h"
  printf '#ifdef __cplusplus\n}\n#endif\n#include "pimfast_bridge.h"\n'
} > "$prefix/include/dpu/dpu.h"

rm "$prefix/include/dpu/dpu_memory.h"
echo '#include "dpu.h"' > "$prefix/include/dpu/dpu_memory.h"

# A linker script in place of the library, so that a plain -ldpu brings in the bridge.
printf 'INPUT("%s" "%s" -ldl)\n' "$prefix/libexec/libpimfast-bridge.so" "$library" \
  > "$prefix/lib/libdpu.so"

# Many Makefiles name the libraries before the sources, hence --no-as-needed.
libs="-L$prefix/lib -Wl,--no-as-needed,-rpath,$search_path -ldpu"
# The callers of a helper function are found by their lines, in frames that tail calls would drop.
# Some versions of addr2line name the wrong file for a header's lines in DWARF 5.
cflags="-I$prefix/include/dpu -g -gdwarf-4 -fno-optimize-sibling-calls"
printf 'prefix=%s\nName: dpu\nDescription: UPMEM host API, traced\nVersion: 2024.2\nCflags: %s\nLibs: %s\n' \
  "$prefix" "$cflags" "$libs" > "$prefix/lib/pkgconfig/dpu.pc"
cp dpu-pkg-config "$prefix/bin"
chmod +x "$prefix/bin/dpu-pkg-config"
