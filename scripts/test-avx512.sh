#!/usr/bin/env bash
# The kernel tests for the AVX-512 header, bfloat16 included, on a processor with only AVX2.
# Usage: test-avx512.sh FOLDER, where FOLDER holds simde/x86/avx512.h from SIMDe 0.8 or later.
include=$(realpath "${1:?give the folder that holds the headers of SIMDe}")
source "$(dirname "$0")/common.sh"

# vector.h prefers CBP_AVX512, so the modules named avx2 get that header, with AVX2's compiler flags.
CFLAGS="-DCBP_AVX512 -DCBP_EMULATE -I$include -Wno-psabi" CBP_BUILD_FLAGS="-include scripts/avx512-bf16.h" build_kernels avx2
export CBP_ISA=avx2
python -c "from cbp import _kernels; assert _kernels.has_bfloat16()"
python "${kernel_tests[@]}"
