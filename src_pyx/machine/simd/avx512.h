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

/* log2(LANES) perfect shuffles make a transpose. */
static CYTHON_INLINE void vtranspose(vec *v) {
#if CBP_DOUBLE
    static const int64_t zip[] = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
#else
    static const int32_t zip[] = {0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
                                  8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
#endif
    __m512i low = _mm512_loadu_si512(zip), high = _mm512_loadu_si512(zip + LANES);
    for (int round = 0; round < BY_PRECISION(4, 3); round++) {
        vec t[LANES];
        for (int i = 0; i < LANES / 2; i++) {
            t[2 * i] = OP(permutex2var)(v[i], low, v[i + LANES / 2]);
            t[2 * i + 1] = OP(permutex2var)(v[i], high, v[i + LANES / 2]);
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
