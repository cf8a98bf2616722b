# exp and log on vectors, to a few units in the last place. NaN goes through.

cdef extern from *:
    """
    #define LN2_HIGH 0.693145751953125 /* few enough bits that n LN2_HIGH is exact */
    #define LN2_LOW 1.42860682030941723212e-6
    #define LN2 (LN2_HIGH + LN2_LOW)
    """
    const double LN2, LN2_HIGH, LN2_LOW


cdef inline double whole_numbers_only() noexcept nogil:
    """2^MANTISSA_BITS, where a real's last bit is worth 1: adding it rounds, and leaves the integer in the low bits."""
    return <double>(1LL << MANTISSA_BITS)


cdef inline vec split_exp(vec x, vec* power) noexcept nogil:
    """Write e^x as 2^n e^r with |r| <= ln(2)/2. Stores 2^n and returns e^r - 1, by Taylor's series."""
    cdef int degree = 13 if sizeof(real) == 8 else 7
    cdef vec rounder = splat(1.5 * whole_numbers_only() + EXPONENT_BIAS)
    cdef vec biased = fma(x, splat(1 / LN2), rounder)
    cdef vec n = sub(biased, rounder)
    cdef vec r = fma(n, splat(-LN2_LOW), fma(n, splat(-LN2_HIGH), x))
    cdef vec square = mul(r, r)
    cdef vec series
    cdef double[14] inverse_factorial
    cdef int k

    inverse_factorial[0] = 1
    for k in range(1, 14):
        inverse_factorial[k] = inverse_factorial[k - 1] / k
    # Two terms at a time halve the chain of dependent operations.
    series = fma(r, splat(inverse_factorial[degree]), splat(inverse_factorial[degree - 1]))
    for k in range(degree - 3, 0, -2):
        series = fma(series, square, fma(r, splat(inverse_factorial[k + 1]), splat(inverse_factorial[k])))
    power[0] = shift_up(biased)
    return fma(series, square, r)


cdef inline vec exp(vec x) noexcept nogil:
    cdef vec power  # exactly 0 and infinity at the two ends of the clamp
    cdef vec rest = split_exp(clamp(x, -LN2 * EXPONENT_BIAS, LN2 * (EXPONENT_BIAS + 1)), &power)
    return mul(power, add(rest, splat(1)))


cdef inline vec expm1(vec x) noexcept nogil:
    """e^x - 1, with x held within ±40: beyond that, every function built on this has saturated."""
    cdef vec power
    cdef vec rest = split_exp(clamp(x, -40, 40), &power)
    return fma(power, rest, sub(power, splat(1)))


cdef inline vec log1p(vec x) noexcept nogil:
    """ln(1 + x) = 2 atanh(x / (2 + x)), for x from 0 to 1."""
    cdef int terms = 16 if sizeof(real) == 8 else 7
    cdef vec s = div(x, add(x, splat(2)))
    cdef vec square = mul(s, s)
    cdef vec series = splat(2.0 / (2 * terms - 1))
    cdef int k
    for k in range(terms - 2, -1, -1):
        series = fma(series, square, splat(2.0 / (2 * k + 1)))
    return mul(series, s)


cdef inline vec log(vec x) noexcept nogil:
    """ln(x) = n ln(2) + ln(x / 2^n), for x from 2^-100 to 2^100."""
    cdef vec whole = splat(whole_numbers_only())
    cdef vec n = sub(either_bits(shift_down(x), whole), splat(whole_numbers_only() + EXPONENT_BIAS))
    cdef vec inverse_power = shift_up(sub(splat(whole_numbers_only() + EXPONENT_BIAS), n))
    return fma(n, splat(LN2), log1p(fma(x, inverse_power, splat(-1))))
