#!/usr/bin/env bash
# The kernel tests on an emulated processor without AVX, where cbp must choose the baseline itself. Needs qemu-user.
source "$(dirname "$0")/common.sh"

build_kernels baseline
emulated=(qemu-x86_64 -cpu Nehalem "$(command -v python)")
"${emulated[@]}" -c "import cbp; assert cbp.info()['available_isas'] == ['baseline'], cbp.info()"
"${emulated[@]}" "${kernel_tests[@]}"
