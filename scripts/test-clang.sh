#!/usr/bin/env bash
# The kernel tests, built by Clang, for each instruction set that this x86-64 processor can run.
source "$(dirname "$0")/common.sh"

CC=clang LDSHARED="clang -shared" build_kernels baseline avx2 avx512
for isa in $(python -c "import cbp; print(*cbp.info()['available_isas'])"); do
    CBP_ISA=$isa python "${kernel_tests[@]}"
done
