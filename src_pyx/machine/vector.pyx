# The vector operations of simd/vector.h, and a few helpers built from them.

cdef extern from "<simd/vector.h>" nogil:
    ctypedef double real  # float or double: the C compiler decides
    ctypedef struct vec:
        pass

    enum:
        LANES
        VECTORS
        PANEL
        TILE_ROWS
        TILE_VECTORS
        MANTISSA_BITS
        EXPONENT_BIAS

    vec load "vload"(const real* at)
    void store "vstore"(real* at, vec a)
    vec splat "vsplat"(double a)
    vec add "vadd"(vec a, vec b)
    vec sub "vsub"(vec a, vec b)
    vec mul "vmul"(vec a, vec b)
    vec div "vdiv"(vec a, vec b)
    vec fma "vfma"(vec a, vec b, vec c)
    vec root "vsqrt"(vec a)
    vec larger "vmax"(vec a, vec keeps_nan)
    vec smaller "vmin"(vec a, vec keeps_nan)
    vec if_less "vif_less"(vec a, vec b, vec then, vec otherwise)
    vec if_equal "vif_equal"(vec a, vec b, vec then, vec otherwise)
    vec shift_up "vshift_up"(vec a)
    vec shift_down "vshift_down"(vec a)
    vec either_bits "vor"(vec a, vec b)
    void transpose "vtranspose"(vec* square)

cdef extern from "<simd/machine.h>" nogil:
    void prefetch(const void* at)
    void prefetch_far(const void* at)
    void prefetch_to_write(const void* at)

cdef enum:
    LINE = 64  # bytes in a cache line


cdef inline Py_ssize_t groups(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """How many groups of `size` hold `count` items."""
    return <size_t>(count + size - 1) // <size_t>size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return groups(count, size) * size


cdef inline vec lane_numbers() noexcept nogil:
    cdef real[LANES] numbers
    cdef int lane
    for lane in range(LANES):
        numbers[lane] = lane
    return load(numbers)


cdef inline vec negated(vec a) noexcept nogil:
    return sub(splat(0), a)


cdef inline vec magnitude(vec a) noexcept nogil:
    return larger(negated(a), a)


cdef inline vec clamp(vec a, double low, double high) noexcept nogil:
    return smaller(splat(high), larger(splat(low), a))


cdef inline double lane_sum(vec a, Py_ssize_t live) noexcept nogil:
    """The sum of the first `live` lanes, in float64."""
    cdef real[LANES] lanes
    cdef double total = 0
    cdef Py_ssize_t lane
    store(lanes, a)
    if live >= LANES:
        for lane in range(LANES // 2):
            total += <double>lanes[lane] + lanes[lane + LANES // 2]
        return total if LANES > 1 else lanes[0]
    for lane in range(live):
        total += lanes[lane]
    return total


cdef inline vec lane_sums(vec* vectors) noexcept nogil:
    """Lane i gets the sum of the lanes of vector i. The LANES vectors are overwritten."""
    cdef int i
    transpose(vectors)
    for i in range(LANES // 2):
        vectors[i] = add(vectors[i], vectors[i + LANES // 2])
    for i in range(1, LANES // 2):
        vectors[0] = add(vectors[0], vectors[i])
    return vectors[0]


cdef inline void transpose_square(real* out, const real** rows, Py_ssize_t first) noexcept nogil:
    """out[c * PANEL + r] = rows[r][first + c], for r and c below LANES."""
    cdef vec[LANES] square
    cdef int i
    for i in range(LANES):
        square[i] = load(rows[i] + first)
    transpose(square)
    for i in range(LANES):
        store(out + i * PANEL, square[i])


cdef inline void prefetch_reals(const real* at, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(groups(count * sizeof(real), LINE)):
        prefetch(<const char*>at + line * LINE)


cdef inline void claim_reals(const real* at, Py_ssize_t count) noexcept nogil:
    """Ask early for lines that another core may have read, rather than wait for each at its store."""
    cdef Py_ssize_t line
    for line in range(groups(count * sizeof(real), LINE)):
        prefetch_to_write(<const char*>at + line * LINE)
