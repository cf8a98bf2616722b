#ifdef CBP_EMULATE /* for tests on a processor without AVX-512 */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif
#include <stdint.h>

#define LANES BY_PRECISION(16, 8)
#define VECTORS 2
#define TILE_ROWS 8
#define OP(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
typedef BY_PRECISION(__m512, __m512d) vec;
#include "x86.h"

#define SHIFT(way, a) BY_PRECISION(_mm512_castsi512_ps(_mm512_##way##_epi32(_mm512_castps_si512(a), 23)), \
                                   _mm512_castsi512_pd(_mm512_##way##_epi64(_mm512_castpd_si512(a), 52)))
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define vshift_up(a) SHIFT(slli, a)
#define vshift_down(a) SHIFT(srli, a)
#define vfma OP(fmadd)
#define vif_less(a, b, x, y) OP(mask_blend)(COMPARE(a, b, _CMP_LT_OQ), y, x)
#define vif_equal(a, b, x, y) OP(mask_blend)(COMPARE(a, b, _CMP_EQ_OQ), y, x)

#define QUARTER (LANES / 4)
#define PICK_QUARTERS BY_PRECISION(_mm512_shuffle_f32x4, _mm512_shuffle_f64x2)

/* Perfect shuffles make a transpose: first within each quarter of a vector, which is cheaper, then of the quarters. */
static CYTHON_INLINE void vtranspose(vec *v) {
    vec t[LANES];
    for (int round = 0; round < BY_PRECISION(2, 1); round++) {
        for (int i = 0; i < LANES; i += 2) {
            int from = i / QUARTER * QUARTER + i % QUARTER / 2;
            t[i] = OP(unpacklo)(v[from], v[from + QUARTER / 2]);
            t[i + 1] = OP(unpackhi)(v[from], v[from + QUARTER / 2]);
        }
        for (int i = 0; i < LANES; i++) v[i] = t[i];
    }
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < LANES / 2; i++) {
            int from = i + i / QUARTER * QUARTER;
            t[i] = PICK_QUARTERS(v[from], v[from + QUARTER], 0x88);
            t[i + LANES / 2] = PICK_QUARTERS(v[from], v[from + QUARTER], 0xDD);
        }
        for (int i = 0; i < LANES; i++) v[i] = t[i];
    }
}

/* The operations of bfloat16.h, if setup.py has found that the compiler can build them. */
#if defined(CBP_BFLOAT16) && !CBP_DOUBLE
#define NATIVE_PAIRS 1
typedef union { vec reals; __m512bh pairs; __m512i words; } lanes32;

/* The conversion leaves its second operand's 16 numbers before its first's. */
static CYTHON_INLINE vec vpair(vec low, vec high) {
    static const int16_t zip[] = {0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
                                  8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    lanes32 x;
    x.pairs = _mm512_cvtne2ps_pbh(high, low);
    return _mm512_castsi512_ps(_mm512_permutexvar_epi16(_mm512_loadu_si512(zip), x.words));
}

static CYTHON_INLINE vec vdot(vec a, vec b, vec c) {
    lanes32 x = {a}, y = {b};
    return _mm512_dpbf16_ps(c, x.pairs, y.pairs);
}
#endif
