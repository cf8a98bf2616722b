/* What the processor offers, and which registers the operating system saves. Zeros off x86. */
#pragma once
#include <stdint.h>

#if defined(_M_X64)
#include <intrin.h>
#define read_cpuid(leaf, subleaf, out) __cpuidex((int *)(out), leaf, subleaf)
#define saved_registers() _xgetbv(0)
#elif defined(__x86_64__)
#include <cpuid.h>
#define read_cpuid(leaf, subleaf, out) __cpuid_count(leaf, subleaf, (out)[0], (out)[1], (out)[2], (out)[3])
static inline uint64_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#else
#define read_cpuid(leaf, subleaf, out) ((out)[0] = (out)[1] = (out)[2] = (out)[3] = 0)
#define saved_registers() 0
#endif

#ifdef __aarch64__
#define HAS_NEON 1
#else
#define HAS_NEON 0
#endif
