# Rounds the operands of a product to bfloat16, and pairs them along the index that the product sums over.
#
# A pair takes the place of one real, so a product of pairs is the same tile at half the depth. Which numbers share a
# pair is free, if both operands agree. It is chosen so that no number changes its lane:
#   across a panel   column j with column j + HALF, which leaves rows of HALF pairs
#   down a panel     row i with row i + 1; or with row i + HALF, to meet an operand that is paired across
# A number without a partner is paired with 0.

from libc.stdint cimport uint32_t


cdef extern from "<simd/vector.h>" nogil:
    enum:
        HALF "(PANEL / 2)"
        NATIVE_PAIRS

    vec pair "vpair"(vec low, vec high)
    vec dot "vdot"(vec a, vec b, vec c)

cdef extern from "<simd/cpu.h>":
    void read_cpuid(int leaf, int subleaf, uint32_t* registers)


cdef bint has_avx512_bf16() noexcept:
    cdef uint32_t[4] first, second
    read_cpuid(7, 0, first)
    read_cpuid(7, 1, second)
    return first[0] >= 1 and second[0] >> 5 & 1  # EAX: the last subleaf, and then the feature's bit

# How this module multiplies pairs on this processor, or None if it cannot.
BFLOAT16 = None if sizeof(real) != 4 else "emulated" if not NATIVE_PAIRS else "native" if has_avx512_bf16() else None


cdef inline Py_ssize_t pair_count(Py_ssize_t count, Py_ssize_t apart) noexcept nogil:
    """How many pairs hold `count` numbers, when partners lie so far apart."""
    return count // (2 * apart) * apart + min(apart, count % (2 * apart))


cdef inline void pair_down(real* out, const real* panel, Py_ssize_t rows, Py_ssize_t apart) noexcept nogil:
    cdef vec partner
    cdef Py_ssize_t k, i
    cdef int v
    for k in range(pair_count(rows, apart)):
        i = k + <size_t>k // apart * apart
        for v in range(VECTORS):
            partner = load(panel + (i + apart) * PANEL + v * LANES) if i + apart < rows else splat(0)
            store(out + k * PANEL + v * LANES, pair(load(panel + i * PANEL + v * LANES), partner))


cdef inline void pair_across(real* out, const real* panel, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Whatever lies beyond the first `columns` counts as 0."""
    cdef real[PANEL] numbers
    cdef vec[VECTORS] row
    cdef Py_ssize_t i
    cdef int v
    for v in range(PANEL):
        numbers[v] = <real>v
    for i in range(rows):
        for v in range(VECTORS):
            row[v] = if_less(load(numbers + v * LANES), splat(columns), load(panel + i * PANEL + v * LANES), splat(0))
        for v in range(VECTORS // 2):
            store(out + i * HALF + v * LANES, pair(row[v], row[v + VECTORS // 2]))
