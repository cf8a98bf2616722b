# The matrix products that are too thin for a tile: those of a single row, and those into a few columns.

# A single row has no other rows to share a vector with, so the matrix's columns run along the lanes.
cdef enum:
    ROW_VECTORS = 8

cdef struct RowProduct:
    const real* x
    Py_ssize_t x_stride
    const Py_ssize_t* picks  # the matrix rows that x's entries belong to, or NULL for 0, 1, 2...
    Py_ssize_t depth
    Py_ssize_t row_stride, panel_stride


cdef inline void accumulate_row(
    vec* sums, const real* matrix, const RowProduct* task, Py_ssize_t k, int vectors
) noexcept nogil:
    cdef vec scalar = splat(task.x[k * task.x_stride])
    cdef const real* row = matrix + (k if task.picks == NULL else task.picks[k]) * task.row_stride
    cdef int v
    for v in range(vectors):
        sums[v] = fma(scalar, load(row + v // VECTORS * task.panel_stride + v % VECTORS * LANES), sums[v])


cdef inline void fixed_row_tile(real* out, const real* matrix, const RowProduct* task, int vectors) noexcept nogil:
    cdef vec[ROW_VECTORS] sums
    cdef Py_ssize_t k
    cdef int v
    for v in range(vectors):
        sums[v] = load(out + v * LANES)
    for k in range(task.depth):
        accumulate_row(sums, matrix, task, k, vectors)
    for v in range(vectors):
        store(out + v * LANES, sums[v])


cdef inline void split_row_tile(real* out, const real* matrix, const RowProduct* task) noexcept nogil:
    """out += x M for one vector, in four sums that need not wait for one another. It rounds unlike the tiles."""
    cdef vec[4] sums
    cdef Py_ssize_t k
    cdef int part
    for part in range(4):
        sums[part] = splat(0) if part else load(out)
    for k in range(task.depth >> 2):
        for part in range(4):
            accumulate_row(sums + part, matrix, task, 4 * k + part, 1)
    for k in range(task.depth & -4, task.depth):
        accumulate_row(sums, matrix, task, k, 1)
    store(out, add(add(sums[0], sums[1]), add(sums[2], sums[3])))


cdef inline void row_product(real* out, const real* matrix, Py_ssize_t columns, RowProduct task) noexcept nogil:
    """out += x M, in whole vectors. It adds in the order that the tiles do, so a row gets the same bits alone."""
    cdef Py_ssize_t vectors = groups(columns, LANES)
    while vectors >= ROW_VECTORS:
        fixed_row_tile(out, matrix, &task, ROW_VECTORS)
        vectors -= ROW_VECTORS
        out += ROW_VECTORS * LANES
        matrix += ROW_VECTORS // VECTORS * task.panel_stride
    if vectors == 1:
        fixed_row_tile(out, matrix, &task, 1)
    elif vectors == 2:
        fixed_row_tile(out, matrix, &task, 2)
    elif vectors == 3:
        fixed_row_tile(out, matrix, &task, 3)
    elif vectors == 4:
        fixed_row_tile(out, matrix, &task, 4)
    elif vectors == 5:
        fixed_row_tile(out, matrix, &task, 5)
    elif vectors == 6:
        fixed_row_tile(out, matrix, &task, 6)
    elif vectors == 7:
        fixed_row_tile(out, matrix, &task, 7)


cdef inline void accumulate_lanes(vec* sums, const real* a, const real* b, Py_ssize_t live) noexcept nogil:
    """sums[r] += a[r] b, in the first `live` lanes."""
    cdef vec factor = load(b), total
    cdef int r
    for r in range(LANES):
        total = fma(load(a + r * PANEL), factor, sums[r])
        sums[r] = total if live == LANES else if_less(lane_numbers(), splat(live), total, sums[r])


cdef void narrow_product(
    real* c, Py_ssize_t rows, Py_ssize_t columns, const real* a, Py_ssize_t a_panel_stride, const real* b, size_t depth
) noexcept nogil:
    """C = A Bᵀ. The sums run along the lanes, which C's few columns would leave idle. B's panels are PANEL rows high.

    It reads A's rows LANES at a time, and ignores any past the last.
    """
    cdef vec[LANES] sums, square
    cdef const real* strip_a
    cdef const real* strip_b
    cdef size_t v, at
    cdef Py_ssize_t j, r
    while rows > 0:
        for j in range(LANES):
            square[j] = splat(0)
        for j in range(columns):
            for r in range(LANES):
                sums[r] = splat(0)
            for v in range(<size_t>groups(depth, LANES)):
                at = v % VECTORS * LANES
                strip_a, strip_b = a + v // VECTORS * a_panel_stride + at, b + (v // VECTORS * PANEL + j) * PANEL + at
                if v < depth // LANES:
                    accumulate_lanes(sums, strip_a, strip_b, LANES)
                else:
                    accumulate_lanes(sums, strip_a, strip_b, depth % LANES)
            square[j] = lane_sums(sums)
        transpose(square)
        for r in range(min(<Py_ssize_t>LANES, rows)):
            for j in range(VECTORS // 2):
                store(c + r * PANEL + j * LANES, splat(0) if j else square[r])
        rows -= LANES
        a += LANES * PANEL
        c += LANES * PANEL
