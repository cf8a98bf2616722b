# The matrix products, which keep a tile of sums in registers.
#
# A matrix is cut into panels of PANEL columns, and each panel's rows follow one another in memory. A product
# broadcasts single numbers of A against whole rows of a panel of B, and keeps a tile of C in registers.
# If it is `paired`, A and B hold the pairs of pairs.pyx, and its depth counts pairs.

cdef enum:
    ROWS_AHEAD = 64  # prefetches run far enough ahead to hide a fetch from a distant core

cdef struct Tile:
    real* c
    const real* a
    Py_ssize_t a_stride
    const real* b
    Py_ssize_t depth
    const real* factor  # for A B: the sums are multiplied by this tile, unless it is NULL
    const real* start  # for Aᵀ B: each row's sums begin from its number here, or from 0 if it is NULL
    bint resume  # or else from C
    bint rectify  # sums become 0 where they are negative; for A B, where the factor is not positive


cdef inline int panel_width(bint paired) noexcept nogil:
    """Of A in A B, which sums across A's panels."""
    return HALF if paired else PANEL


cdef inline void accumulate(
    vec* sums, int rows, int vectors, const real* a, int a_step, const real* b, bint paired
) noexcept nogil:
    """sums[r, v] += a[r] b[v]"""
    cdef vec[VECTORS] row
    cdef vec scalar
    cdef int r, v
    for v in range(vectors):
        row[v] = load(b + v * LANES)
    for r in range(rows):
        scalar = splat(a[r * a_step])
        for v in range(vectors):
            if paired:
                sums[r * VECTORS + v] = dot(scalar, row[v], sums[r * VECTORS + v])
            else:
                sums[r * VECTORS + v] = fma(scalar, row[v], sums[r * VECTORS + v])


cdef inline void fixed_tile(const Tile* tile, int rows, int vectors, bint transposed, bint paired) noexcept nogil:
    """The last four arguments are constants wherever this is inlined, so the loops over them unroll."""
    cdef vec[TILE_VECTORS] sums
    cdef const real* a = tile.a
    cdef const real* b = tile.b
    cdef const real* factor = tile.factor
    cdef real* c = tile.c
    cdef Py_ssize_t k, _twice, left = tile.depth, a_stride = tile.a_stride
    cdef int r, v, step, _step, width = panel_width(paired)

    if transposed and not tile.resume:  # another core may have read this y for the last step's gradient
        claim_reals(c, rows * PANEL)
    if transposed and tile.resume:
        for r in range(rows):
            for v in range(vectors):
                sums[r * VECTORS + v] = load(c + r * PANEL + v * LANES)
    elif transposed and tile.start != NULL:
        for r in range(rows):
            for v in range(vectors):
                sums[r * VECTORS + v] = splat(tile.start[r])
    else:
        for r in range(rows):
            for v in range(vectors):
                sums[r * VECTORS + v] = splat(0)
    if transposed:
        for _twice in range(left >> 1):
            for _step in range(2):
                prefetch_far(a + ROWS_AHEAD * a_stride)
                accumulate(sums, rows, vectors, a, 1, b, paired)
                a += a_stride
                b += PANEL
        if left & 1:
            accumulate(sums, rows, vectors, a, 1, b, paired)
        if tile.rectify:
            for r in range(rows):
                for v in range(vectors):
                    sums[r * VECTORS + v] = larger(splat(0), sums[r * VECTORS + v])
    else:
        while left >= width:
            prefetch_reals(a + a_stride, rows * width)
            for k in range(width // 2):
                for step in range(2):
                    accumulate(sums, rows, vectors, a + 2 * k + step, width, b, paired)
                    b += PANEL
            a += a_stride
            left -= width
        for k in range(left):
            accumulate(sums, rows, vectors, a + k, width, b + k * PANEL, paired)
        if tile.rectify:
            for r in range(rows):
                for v in range(vectors):
                    sums[r * VECTORS + v] = if_less(
                        splat(0), load(factor + r * PANEL + v * LANES), sums[r * VECTORS + v], splat(0)
                    )
        elif factor != NULL:
            for r in range(rows):
                for v in range(vectors):
                    sums[r * VECTORS + v] = mul(sums[r * VECTORS + v], load(factor + r * PANEL + v * LANES))
    for r in range(rows):
        for v in range(vectors):
            store(c + r * PANEL + v * LANES, sums[r * VECTORS + v])


cdef inline void tile_of_height(
    const Tile* tile, Py_ssize_t rows, int vectors, bint transposed, bint paired
) noexcept nogil:
    if rows == TILE_ROWS:
        fixed_tile(tile, TILE_ROWS, vectors, transposed, paired)
    elif rows == 7 and TILE_ROWS > 7:
        fixed_tile(tile, 7, vectors, transposed, paired)
    elif rows == 6 and TILE_ROWS > 6:
        fixed_tile(tile, 6, vectors, transposed, paired)
    elif rows == 5 and TILE_ROWS > 5:
        fixed_tile(tile, 5, vectors, transposed, paired)
    elif rows == 4 and TILE_ROWS > 4:
        fixed_tile(tile, 4, vectors, transposed, paired)
    elif rows == 3:
        fixed_tile(tile, 3, vectors, transposed, paired)
    elif rows == 2:
        fixed_tile(tile, 2, vectors, transposed, paired)
    else:
        fixed_tile(tile, 1, vectors, transposed, paired)


cdef inline Py_ssize_t tile_height(Py_ssize_t rows_left) noexcept nogil:
    """Share the last rows evenly: a low tile has too few independent sums to keep the processor busy."""
    if rows_left > 3 * TILE_ROWS:
        return TILE_ROWS
    if rows_left > 2 * TILE_ROWS:
        return groups(rows_left, 3)
    return groups(rows_left, 2) if rows_left > TILE_ROWS else rows_left


cdef inline int live_vectors(Py_ssize_t columns) noexcept nogil:
    """A ragged last panel is worked whole or by half."""
    return VECTORS // 2 if columns <= PANEL // 2 else VECTORS


cdef inline void tiles(Tile tile, Py_ssize_t rows, Py_ssize_t columns, bint transposed, bint paired) noexcept nogil:
    cdef Py_ssize_t height
    while rows:
        height = tile_height(rows)
        if live_vectors(columns) == VECTORS:
            tile_of_height(&tile, height, VECTORS, transposed, paired)
        else:
            tile_of_height(&tile, height, VECTORS // 2, transposed, paired)
        rows -= height
        tile.a += height if transposed else height * panel_width(paired)
        tile.c += height * PANEL
        if tile.start != NULL:
            tile.start += height
        if tile.factor != NULL:
            tile.factor += height * PANEL


cdef void product(
    real* c, Py_ssize_t rows, Py_ssize_t columns, const real* a, Py_ssize_t a_panel_stride, const real* b,
    Py_ssize_t depth, const real* factor, bint rectify,
) noexcept nogil:
    """C = (A B) * factor, for one panel of B and C. `factor` may be C itself, or NULL."""
    tiles(Tile(c, a, a_panel_stride, b, depth, factor, NULL, False, rectify), rows, columns, False, False)


cdef void transposed_product(
    real* c, Py_ssize_t rows, Py_ssize_t columns, const real* a, Py_ssize_t a_row_stride, const real* b,
    Py_ssize_t depth, const real* start, bint resume, bint rectify,
) noexcept nogil:
    """C = start + Aᵀ B, for one panel of each."""
    tiles(Tile(c, a, a_row_stride, b, depth, NULL, start, resume, rectify), rows, columns, True, False)


# The same two on pairs. A flag in their place would cost a small network's many short products.
cdef void paired_product(
    real* c, Py_ssize_t rows, Py_ssize_t columns, const real* a, Py_ssize_t a_panel_stride, const real* b,
    Py_ssize_t depth, const real* factor, bint rectify,
) noexcept nogil:
    tiles(Tile(c, a, a_panel_stride, b, depth, factor, NULL, False, rectify), rows, columns, False, True)


cdef void paired_transposed_product(
    real* c, Py_ssize_t rows, Py_ssize_t columns, const real* a, Py_ssize_t a_row_stride, const real* b,
    Py_ssize_t depth, const real* start, bint resume, bint rectify,
) noexcept nogil:
    tiles(Tile(c, a, a_row_stride, b, depth, NULL, start, resume, rectify), rows, columns, True, True)
