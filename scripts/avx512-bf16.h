/* For test-avx512.sh: the two AVX512-BF16 intrinsics as Intel's manual defines them, and a CPUID that reports them. */
#define CBP_BFLOAT16
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <Python.h>
#include <cpuid.h>
#include <math.h>
#include <simde/x86/avx512.h>

typedef struct { uint16_t numbers[32]; } emulated_m512bh;
typedef union { float value; uint32_t bits; } emulated_float;

static inline uint16_t emulated_narrow(float value) {
    emulated_float x = {value};
    if (isnan(value)) return x.bits >> 16 | 0x40;
    if (!(x.bits & 0x7F800000)) return x.bits >> 16 & 0x8000;
    return (x.bits + 0x7FFF + (x.bits >> 16 & 1)) >> 16;
}

static inline float emulated_widen(uint16_t number) { return (emulated_float){.bits = (uint32_t)number << 16}.value; }

static __attribute__((noinline, unused)) emulated_m512bh emulated_cvtne2ps(__m512 a, __m512 b) {
    emulated_m512bh out;
    for (int i = 0; i < 32; i++) out.numbers[i] = emulated_narrow(i < 16 ? b[i] : a[i - 16]);
    return out;
}

static __attribute__((noinline, unused)) __m512 emulated_dpbf16(__m512 sums, emulated_m512bh a, emulated_m512bh b) {
    for (int i = 0; i < 16; i++)
        for (int k = 2 * i + 1; k >= 2 * i; k--)
            sums[i] = fmaf(emulated_widen(a.numbers[k]), emulated_widen(b.numbers[k]), sums[i]);
    return sums;
}

static inline void emulated_cpuid(unsigned leaf, unsigned subleaf, unsigned *a, unsigned *b, unsigned *c, unsigned *d) {
    __cpuid_count(leaf, subleaf, *a, *b, *c, *d);
    if (leaf == 7) *a |= subleaf ? bit_AVX512BF16 : 1;
}

#undef _mm512_cvtne2ps_pbh
#undef _mm512_dpbf16_ps
#undef __cpuid_count
#define __m512bh emulated_m512bh
#define _mm512_cvtne2ps_pbh emulated_cvtne2ps
#define _mm512_dpbf16_ps emulated_dpbf16
#define __cpuid_count(leaf, subleaf, a, b, c, d) emulated_cpuid(leaf, subleaf, &(a), &(b), &(c), &(d))
