#!/usr/bin/env bash
# Run the tests with Python and wheels for Linux on Arm under QEMU: tools/test_on_arm.sh [PYTEST ARGUMENTS]
# Needs micromamba, uv, and Debian's nodejs, qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
# Takes 1 GB in $WORK.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${WORK:-$PWD/build/arm}
source tools/emulation.sh
packages=$work/python/lib/python$python_version/site-packages

compile() {
    aarch64-linux-gnu-gcc -shared -fPIC -O2 -fwrapv -DNDEBUG -I"$work/python/include/python$python_version" "$3" \
        "$1" -o "$2"
}

install_python linux-aarch64 aarch64-manylinux_2_36 "$packages"
install_onnxkit "$packages" .so

# onnxruntime crashes on the host's /proc/cpuinfo, so it gets that of a Cortex-A72.
mkdir -p "$work/root/proc"
ln -sfn /usr/aarch64-linux-gnu/lib "$work/root/lib"
for processor in $(seq 0 $(($(nproc --all) - 1))); do
    printf '%s\t: %s\n' processor "$processor" BogoMIPS 50.00 \
        Features 'fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid' 'CPU implementer' 0x41 \
        'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd08 'CPU revision' 3
    echo
done >"$work/root/proc/cpuinfo"

# This script is `sys.executable`, so that the subprocesses of tests go through QEMU too.
python=$work/python/bin/emulated-python
cat >"$python" <<SCRIPT
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L "$work/root" -0 "\$0" "$work/python/bin/python$python_version" "\$@"
SCRIPT
chmod +x "$python"
# Playwright's own Node.js is one for Arm. It only drives the browser, which is the host's too.
PLAYWRIGHT_NODEJS_PATH=$(command -v node) "$python" -m pytest --timeout 3000 "$@"
