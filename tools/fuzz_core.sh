#!/usr/bin/env bash
# Fuzz all compiled code under AddressSanitizer: tools/fuzz_core.sh [SECONDS]
# Needs clang and `pip install atheris numpy protobuf ml_dtypes`. The corpus and any finds go to build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/fuzz
rm -rf "$work/source" "$work/package"
mkdir -p "$work/corpus" "$work/source"
cp -r src pyproject.toml README.md LICENSE "$work/source"

CC=clang LDSHARED="clang -shared" CFLAGS="-O1 -g -fwrapv -fsanitize=address,fuzzer-no-link" \
    python -m pip install --quiet --no-deps --target "$work/package" "$work/source"

# PYTHONMALLOC sends Python's own allocations, which hold the core's structures, through the sanitizer.
LD_PRELOAD=$(python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
    ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$work/package \
    python tools/fuzz_core.py "$work/corpus" -artifact_prefix="$work/" -max_total_time="${1:-1200}" -timeout=20
