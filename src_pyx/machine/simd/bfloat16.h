/* Two operations on pairs: lanes of 32 bits that each hold two bfloat16 numbers, the upper halves of two floats.
 *
 *   vpair(low, high)   each rounded to nearest, ties to even; denormals become 0
 *   vdot(a, b, c)      (c + a.high b.high) + a.low b.low, in float
 *
 * A target's header that has instructions for them defines both, and NATIVE_PAIRS. For the others, this emulates
 * AVX512-BF16 in plain C, so that tests can run anywhere.
 */
#include <stdint.h>

#ifndef NATIVE_PAIRS
#define NATIVE_PAIRS 0
typedef union { vec reals; uint32_t bits[sizeof(vec) / 4]; } lanes32;
#define EACH_LANE(i) for (int i = 0; i < (int)sizeof(vec) / 4; i++)

static CYTHON_INLINE uint32_t to_bfloat16(uint32_t bits) {
    uint32_t size = bits & 0x7FFFFFFF, nearest = bits + 0x7FFF + (bits >> 16 & 1);
    return (size > 0x7F800000 ? bits | 0x400000 : size < 0x800000 ? bits & 0x80000000 : nearest) >> 16;
}

static CYTHON_INLINE vec vpair(vec low, vec high) {
    lanes32 x = {low}, y = {high};
    EACH_LANE(i) x.bits[i] = to_bfloat16(x.bits[i]) | to_bfloat16(y.bits[i]) << 16;
    return x.reals;
}

static CYTHON_INLINE vec half_of(vec pairs, int shift) {
    lanes32 x = {pairs};
    EACH_LANE(i) x.bits[i] = x.bits[i] << shift & 0xFFFF0000;
    return x.reals;
}

/* The instruction always flushes denormals; this relies on the kernels' floating-point mode. */
static CYTHON_INLINE vec vdot(vec a, vec b, vec c) {
    return vfma(half_of(a, 16), half_of(b, 16), vfma(half_of(a, 0), half_of(b, 0), c));
}
#endif
