#!/usr/bin/env bash
# The kernel tests for NEON and the scalar baseline, cross-compiled and emulated.
# Needs Debian 12 with qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross. It installs nothing on the system.
# Usage: test-aarch64.sh [ISA], by default neon and then baseline.
source "$(dirname "$0")/common.sh"

isas=${1:-neon baseline}
apt=$scratch/apt system=$scratch/system
mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
touch "$apt/status"
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64)
options+=(-o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt/cache")
apt-get "${options[@]}" update
apt-get "${options[@]}" install -y --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6
for package in "$apt"/cache/archives/*.deb; do
    dpkg -x "$package" "$system"
done
python "$root/scripts/requirements.py" > "$scratch/requirements.txt"
python -m pip install -q --target "$scratch/site" --python-version 3.11 --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 -r "$scratch/requirements.txt" pytest

CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-I$system/usr/include/python3.11 -idirafter $system/usr/include" build_kernels "$isas"
for isa in $isas; do
    CBP_ISA=$isa PYTHONPATH=$scratch/site qemu-aarch64 -L "$system" "$system/usr/bin/python3.11" "${kernel_tests[@]}"
done
