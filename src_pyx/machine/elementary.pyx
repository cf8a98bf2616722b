# exp and log on vectors, as exact as a few units in the last place of their argument allow. NaN goes through.

cdef extern from *:
    const double LN2 "0.693147180559945309417"  # M_LN2 is not standard C


cdef inline double whole_numbers_only() noexcept nogil:
    """2^MANTISSA_BITS, where a real's last bit is worth 1: adding it rounds, and leaves the integer in the low bits."""
    return <double>(1LL << MANTISSA_BITS)


cdef struct Exponential:  # power (even + odd) / (even - odd). A sigmoid must divide anyway, so it takes the parts
    vec power, even, odd


cdef inline Exponential split_exp(vec x, double steepness, int halvings) noexcept nogil:
    """e^(steepness x) / 2^halvings, as 2ⁿ 2ʳ with |r| <= ½. For 2ʳ, odd is r and even is r coth(r ln2 / 2)."""
    cdef double[7] z_coth_z = [1, 1 / 3.0, -1 / 45.0, 2 / 945.0, -1 / 4725.0, 2 / 93555.0, -1382 / 638512875.0]
    cdef int k, terms = 7 if sizeof(real) == 8 else 3
    cdef double unit = 2 / LN2
    cdef Exponential parts
    for k in range(terms):  # from powers of z² to those of r²
        z_coth_z[k] *= unit
        unit *= LN2 * LN2 / 4
    cdef vec rounder = splat(1.5 * whole_numbers_only() + EXPONENT_BIAS - halvings)
    cdef vec biased = fma(x, splat(steepness / LN2), rounder)
    cdef vec r = fma(x, splat(steepness / LN2), sub(rounder, biased))
    cdef vec square = mul(r, r), even = splat(z_coth_z[terms - 1])
    for k in range(terms - 2, -1, -1):
        even = fma(even, square, splat(z_coth_z[k]))
    parts.power, parts.even, parts.odd = shift_up(biased), even, r
    return parts


cdef inline Exponential any_exp(vec x, double sign) noexcept nogil:
    """e^(sign x). The power is exactly 0 and infinity at the two ends of the clamp."""
    cdef double low = -LN2 * EXPONENT_BIAS * sign, high = LN2 * (EXPONENT_BIAS + 1) * sign
    return split_exp(clamp(x, min(low, high), max(low, high)), sign, 0)


cdef inline vec exp(vec x) noexcept nogil:
    cdef Exponential e = any_exp(x, 1)
    return mul(e.power, div(add(e.even, e.odd), sub(e.even, e.odd)))


cdef inline vec twice_atanh(vec s, int terms) noexcept nogil:
    """ln((1 + s) / (1 - s)), by Taylor's series."""
    cdef vec square = mul(s, s), series = splat(2.0 / (2 * terms - 1))
    cdef int k
    for k in range(terms - 2, -1, -1):
        series = fma(series, square, splat(2.0 / (2 * k + 1)))
    return mul(series, s)


cdef inline vec log1p(vec x) noexcept nogil:
    """ln(1 + x), for x from 0 to 1."""
    return twice_atanh(div(x, add(x, splat(2))), 16 if sizeof(real) == 8 else 7)


cdef inline vec log(vec x) noexcept nogil:
    """ln(x) = n ln(2) + ln(x / 2ⁿ) with the nearest 2ⁿ, for x from 2^-100 to 2^100."""
    cdef vec exponent = shift_down(mul(x, splat(1.4142135623730951))), power = shift_up(exponent)
    cdef vec n = sub(either_bits(exponent, splat(whole_numbers_only())), splat(whole_numbers_only() + EXPONENT_BIAS))
    return fma(n, splat(LN2), twice_atanh(div(sub(x, power), add(x, power)), 10 if sizeof(real) == 8 else 4))
