# Training in bfloat16: a wide layer's three products read rounded copies of w, y and δ. All else stays float32.
#
#   product    sums over   broadcasts            against rows of
#   net        inputs      w, paired down        y, paired down
#   δ          units       w, paired across      δ, paired down
#   gradient   samples     y, paired across      δ, paired across and transposed
#
# The update refreshes both copies of w, which lie in the weights' own array.

cdef enum:
    FEWEST_TO_ROUND = 32  # inputs, units, and samples in a batch: a shorter sum does not repay the rounding

cdef struct Strips:  # a product's operand, for each strip of a block
    const real* first
    Py_ssize_t stride
    Py_ssize_t depth  # rows in each


cdef void place_pairs(Layout* layout, Py_ssize_t batch_size) noexcept nogil:
    """Choose the layers to round, and make room for their pairs."""
    cdef Layer* layer
    cdef Py_ssize_t h, size, start = layout.packed + table_size(layout)
    for h in range(layout.depth):
        layer = layout.layers + h
        if is_looked_up(layout, layer) or min(layer.fan_in, layer.fan_out, batch_size) < FEWEST_TO_ROUND:
            continue
        layer.pair_stride = (pair_count(layer.fan_in, 1) | 1) * PANEL
        size = groups(layer.fan_out, PANEL) * layer.pair_stride
        layer.paired_down = start + layout.pairs
        layer.paired_across = layer.paired_down + size if h else -1  # no δ passes down through the first layer
        layout.pairs += 2 * size if h else size
        layout.staged = max(layout.staged, BLOCK_ROWS * pair_count(max(layer.fan_in, layer.fan_out), HALF))


cdef inline bint is_rounded(const Layer* layer) noexcept nogil:
    return sizeof(real) == 4 and layer.pair_stride != 0


cdef inline void claim_pairs(
    const Layer* layer, const real* weights, Py_ssize_t panel, Py_ssize_t first
) noexcept nogil:
    """For the tile of weights that starts at this row."""
    weights += panel * layer.pair_stride + first * HALF
    claim_reals(weights + layer.paired_down, TILE_ROWS * HALF)
    if layer.paired_across >= 0:
        claim_reals(weights + layer.paired_across, TILE_ROWS * HALF)


cdef void round_weights(
    const Layer* layer, real* weights, Py_ssize_t panel, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Refresh the copies of some rows of a panel. An odd first row takes its partner along, and biases have no copy."""
    first -= first & 1
    cdef Py_ssize_t rows = min(end, layer.fan_in) - first
    cdef const real* source = weights + layer.at + panel * layer.panel_stride + first * PANEL
    cdef real* out = weights + panel * layer.pair_stride + first * HALF
    pair_down(out + layer.paired_down, source, rows, 1)
    if layer.paired_across >= 0:
        pair_across(out + layer.paired_across, source, rows, PANEL)


cdef inline Strips round_strips(const Block* block, Strips strips, Py_ssize_t apart) noexcept nogil:
    """The same strips paired down, in the block's scratch."""
    cdef Py_ssize_t strip, depth = pair_count(strips.depth, apart)
    for strip in range(groups(block.count, PANEL)):
        pair_down(block.staged + strip * depth * PANEL, strips.first + strip * strips.stride, strips.depth, apart)
    return Strips(block.staged, depth * PANEL, depth)
