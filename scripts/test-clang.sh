#!/usr/bin/env bash
# The kernel tests, built by Clang. AVX-512 is compiled but not run. Needs an x86-64 processor with AVX2.
source "$(dirname "$0")/common.sh"

CC=clang LDSHARED="clang -shared" build_kernels baseline avx2 avx512
for isa in baseline avx2; do
    CBP_ISA=$isa python "${kernel_tests[@]}"
done
