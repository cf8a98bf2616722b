/* One-line vector operations on `real`, for the target that CBP_<ISA> and CBP_DOUBLE select.
 *
 * Each target's header defines the type `vec` and
 *   LANES, VECTORS, TILE_ROWS   reals in a vector; a register tile is TILE_ROWS x VECTORS vectors
 *   vload, vstore, vsplat       any alignment
 *   vadd, vsub, vmul, vdiv, vsqrt, vfma(a, b, c) = a b + c
 *   vmax(a, b), vmin(a, b)      NaN if b is NaN
 *   vif_less(a, b, x, y), vif_equal(a, b, x, y)      x where the test holds, else y
 *   vshift_up, vshift_down      the bits, moved by MANTISSA_BITS
 *   vor                         on the bits
 *   vtranspose(v)               LANES vectors, in place
 */
#pragma once

#ifdef _MSC_VER
#pragma fp_contract(off) /* as -ffp-contract=off; the default only since Visual Studio 2022 */
#endif

#if CBP_DOUBLE
typedef double real;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define BY_PRECISION(single, wide) wide
#else
typedef float real;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define BY_PRECISION(single, wide) single
#endif

#if defined(CBP_AVX512)
#include "avx512.h"
#elif defined(CBP_AVX2)
#include "avx2.h"
#elif defined(CBP_NEON)
#include "neon.h"
#elif defined(__x86_64__) || defined(_M_X64)
#include "sse2.h"
#else
#include "scalar.h"
#endif
#include "bfloat16.h"

#define PANEL (LANES * VECTORS)
#define TILE_VECTORS (TILE_ROWS * VECTORS)
