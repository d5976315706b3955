#!/usr/bin/env bash
# Run the tests with Windows' own Python and wheels under Wine: tools/test_on_wine.sh [PYTEST ARGUMENTS]
# Needs micromamba, uv, and Debian's wine, wine64, libwine-dev, clang and gcc-mingw-w64-x86-64-win32.
# Takes 2 GB in $WORK.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${WORK:-$PWD/build/wine}
packages=$work/python/Lib/site-packages
source tools/emulation.sh

compile() {
    # The nearest thing to MSVC here: its dialect and sizes, with GCC's extensions of the language refused.
    clang --target=x86_64-pc-windows-msvc -fsyntax-only -nostdlibinc -isystem "$work/python/include" "$3" \
        -isystem /usr/include/wine/wine/msvcrt -isystem /usr/include/wine/wine/windows \
        -Werror={gnu,pointer-arith,vla,zero-length-array,pointer-to-int-cast,shift-count-overflow} "$1"
    x86_64-w64-mingw32-gcc -shared -O2 -fwrapv -DNDEBUG -I"$work/python/include" "$3" \
        "$1" "$work/python/python${python_version/./}.dll" -o "$2"
}

install_python win-64 x86_64-pc-windows-msvc "$packages"
rm -f "$work/python/DLLs/_wmi.pyd" # With it, platform.machine() aborts under Wine 8.
# Wheels that are written in Rust take random numbers from a library that Wine 8 lacks.
x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 -o "$work/python/bcryptprimitives.dll" <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(BYTE* data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }
C
install_onnxkit "$packages" .pyd

export WINEPREFIX=$work/prefix WINEDEBUG=-all LC_ALL=C.UTF-8
# No Mono, Gecko or debugger. Microsoft's runtimes of C and C++: with Wine's, onnxruntime's exceptions crash.
export WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe=d;ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1=n,b"
export HF_HOME=Z:${HF_HOME:-$HOME/.cache/huggingface} # The real models need no second download.
[[ -d $WINEPREFIX ]] || wine winecfg -v win10
# Python cannot start under Wine if its output is a file.
wine "$work/python/python.exe" -m pytest "$@" </dev/null 2>&1 | cat
