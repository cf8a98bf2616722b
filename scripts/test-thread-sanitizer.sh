#!/usr/bin/env bash
# The threaded kernel tests under GCC's ThreadSanitizer.
# Usage: test-thread-sanitizer.sh [ISA], by default avx2.
source "$(dirname "$0")/common.sh"

export CBP_ISA=${1:-avx2}
export CBP_BUILD_FLAGS="-O1 -g1"
CC=gcc CFLAGS="-fsanitize=thread" build_kernels "$CBP_ISA"
# The sanitizer needs a fixed address space, and cannot follow the synchronization inside BLAS.
OPENBLAS_NUM_THREADS=1 setarch -R env LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" TSAN_OPTIONS=halt_on_error=1 \
    "$(python -c 'import sys; print(sys.executable)')" "${kernel_tests[@]}" --capture=sys -k thread
