#!/usr/bin/env bash
# The kernel tests under GCC's AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: test-address-sanitizer.sh [ISA], by default avx2.
source "$(dirname "$0")/common.sh"

export CBP_ISA=${1:-avx2}
export CBP_BUILD_FLAGS="-O1 -g1"
CC=gcc CFLAGS="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all" build_kernels "$CBP_ISA"
# Python keeps memory at exit, and some tests expect a huge allocation to fail.
# Its C++ modules need libstdc++ loaded before the sanitizer starts.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" PYTHONMALLOC=malloc \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 python "${kernel_tests[@]}" --capture=sys
