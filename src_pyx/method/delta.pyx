# The backward pass:  δʰⱼ = f′(netʰⱼ) Σₖ wʰ⁺¹ⱼₖ δʰ⁺¹ₖ.  It reads packed weights.


cdef void propagate_delta(
    const Layout* layout, const Layer* layer, const real* weights, const Block* block, Py_ssize_t delta,
    Py_ssize_t slope,
) noexcept nogil:
    """From `layer`'s δ to that of its inputs, which lies at `delta`. A ReLU's slope may be left to its y to tell."""
    cdef real* factor
    cdef bint rectify = slope < 0 and layer != layout.layers
    cdef Py_ssize_t strip, count, first = 0, at = layer.at, panel_stride = layer.panel_stride
    cdef Strips above = Strips(block.own + layer.delta, layout.own_stride, layer.fan_out)
    cdef bint rounded = is_rounded(layer)
    if rounded:
        at, panel_stride, above = layer.paired_across, layer.pair_stride, round_strips(block, above, HALF)
    cdef Py_ssize_t slab = max(1, SLAB_BYTES // (TILE_ROWS * above.depth * <Py_ssize_t>sizeof(real))) * TILE_ROWS
    while first < layer.fan_in:
        count = layer.fan_in - first
        if count >= slab + TILE_ROWS:
            count = slab
        for strip in range(groups(block.count, PANEL)):
            factor = y_at(layout, block, strip, layer.below) if rectify else own_at(layout, block, strip, slope)
            (paired_product if rounded else product)(
                own_at(layout, block, strip, delta + first * PANEL), count, live_samples(block, strip),
                weights + at + first * panel_width(rounded), panel_stride, above.first + strip * above.stride,
                above.depth, NULL if factor == NULL else factor + first * PANEL, rectify,
            )
        first += count


cdef inline void backward(const Layout* layout, const real* weights, const Block* block) noexcept nogil:
    """From the output layer's δ, however it was seeded, to every hidden layer's."""
    cdef const Layer* below
    cdef Py_ssize_t h
    for h in range(layout.depth - 1, 0, -1):
        below = layout.layers + h - 1
        propagate_delta(layout, layout.layers + h, weights, block, below.delta, below.slope)


cdef inline void propagate_row_delta(
    const Layer* layer, const real* weights, const real* above, real* below
) noexcept nogil:
    """Propagate a single row's δ. `below` holds the slopes, and gets δ with zeros in its spare lanes."""
    cdef vec[LANES] sums
    cdef vec delta
    cdef const real* square
    cdef Py_ssize_t group, v, i
    for group in range(groups(layer.fan_in, LANES)):
        for i in range(LANES):
            sums[i] = splat(0)
        for v in range(groups(layer.fan_out, LANES)):
            delta = load(above + v * LANES)
            square = weights + layer.at + v // VECTORS * layer.panel_stride + (group * PANEL + v % VECTORS) * LANES
            for i in range(LANES):
                sums[i] = fma(load(square + i * PANEL), delta, sums[i])
        delta = mul(lane_sums(sums), load(below + group * LANES))
        store(below + group * LANES, if_less(lane_numbers(), splat(layer.fan_in - group * LANES), delta, splat(0)))
