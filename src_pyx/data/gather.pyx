# Reads a block of the user's rows, and encodes them as the network's inputs y⁰.

cdef struct Inputs:
    Source source
    Features features


cdef inline void pad_rows(Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
    """Fill a ragged strip with copies of its last row. Sums end at the true count."""
    cdef Py_ssize_t s
    for s in range(count, round_up(count, PANEL)):
        rows[s] = rows[count - 1]


cdef inline real* scaled_columns(
    const Layout* layout, const Inputs* inputs, const Block* block, Py_ssize_t strip
) noexcept nogil:
    if inputs.features.count:
        return own_at(layout, block, strip, layout.columns)
    return y_at(layout, block, strip, layout.layers.below)


cdef void gather(const Layout* layout, const Inputs* inputs, const Py_ssize_t* rows, const Block* block) noexcept nogil:
    cdef Py_ssize_t strip
    cdef real* z
    cdef real* y
    if layout.sparse:
        return
    for strip in range(groups(block.count, PANEL)):
        z, y = scaled_columns(layout, inputs, block, strip), y_at(layout, block, strip, layout.layers.below)
        read_strip(&inputs.source, rows + strip * PANEL, block.staged, z)
        if layout.lookup != NULL:
            encode_strip(&layout.lookup.dense, z, y, NULL)
            find_entries(layout.lookup, z, PANEL, y_at(layout, block, strip, layout.entries))
        elif layout.purpose == INSPECT:
            encode_strip(&inputs.features, z, y, own_at(layout, block, strip, layout.input_slope))
        else:
            encode_strip(&inputs.features, z, y, NULL)


cdef inline void gather_row(
    const Layout* layout, const Inputs* inputs, Py_ssize_t row, const Block* block
) noexcept nogil:
    cdef real* z = scaled_columns(layout, inputs, block, 0)
    if layout.sparse:
        return
    read_row(&inputs.source, row, z)
    if layout.lookup != NULL:
        encode_row(&layout.lookup.dense, z, block.y + layout.layers.below)
        find_entries(layout.lookup, z, 1, block.y + layout.entries)
    elif inputs.features.count:
        encode_row(&inputs.features, z, block.y + layout.layers.below)


# `limits` holds each scaled column's lowest usable value, and then each one's highest. NaN is usable if it is imputed.
cdef inline bint is_usable(real z, const real* limits, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    return (limits[column] <= z) & (z <= limits[columns + column])


cdef bint block_is_usable(
    const Layout* layout, const Inputs* inputs, const real* limits, const Py_ssize_t* rows, const Block* block
) noexcept nogil:
    cdef const Source* source = &inputs.source
    cdef const real* fill = inputs.features.fill
    cdef vec flaws = splat(0), z, excess
    cdef const real* scaled
    cdef Py_ssize_t strip, c, s, entry, columns = source.scaling.columns
    cdef int v
    if layout.sparse:
        for s in range(block.count):
            for entry in range(row_start(source, rows[s]), row_start(source, rows[s] + 1)):
                c = entry_column(source, entry)
                if not is_usable(entry_value(source, entry, c), limits, c, columns):
                    return False
        return True
    for strip in range(groups(block.count, PANEL)):
        scaled = scaled_columns(layout, inputs, block, strip)
        for c in range(columns):
            for v in range(VECTORS):
                z = load(scaled + c * PANEL + v * LANES)
                excess = sub(z, clamp(z, limits[c], limits[columns + c]))
                flaws = either_bits(flaws, excess if fill == NULL else if_equal(z, z, excess, splat(0 * fill[c])))
    return lane_sum(magnitude(flaws), LANES) == 0


cdef bint row_is_usable(
    const Layout* layout, const Inputs* inputs, const real* limits, const Block* block
) noexcept nogil:
    cdef const real* z = scaled_columns(layout, inputs, block, 0)
    cdef const real* fill = inputs.features.fill
    cdef Py_ssize_t c, columns = inputs.source.scaling.columns
    cdef int flaws = 0
    for c in range(columns):
        flaws += not is_usable(z[c], limits, c, columns)
    for c in range(columns if flaws and fill != NULL else 0):
        flaws -= z[c] != z[c] and fill[c] == fill[c]
    return not flaws
