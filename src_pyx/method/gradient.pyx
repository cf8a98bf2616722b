# The gradient:  -∂E/∂wʰᵢⱼ = Σ over samples of δʰⱼ yʰ⁻¹ᵢ.
#
# The weights are cut into pieces, and one thread finishes each piece's sums, in an order that does not depend on the
# number of threads. A finished tile goes into the update rule or a float64 total.

from libc.string cimport memcpy


cdef enum:
    ROUND_ROWS = 512  # a larger batch takes several rounds, so its scratch stays small
    PIECE_ROWS = 24 * TILE_ROWS
    PIECES = 64  # about so many, where the network is large enough
    SMALLEST_PIECE = 256  # weights

cdef struct Piece:  # a rectangle of one layer's weights
    const Layer* layer
    Py_ssize_t first_row, end_row, first_panel, end_panel
    Py_ssize_t deltas  # the layer's first panel in Signals.deltas

cdef struct Signals:
    # What the samples of one round leave for the gradient.
    real* y  # strips
    real* deltas  # for each panel of each layer's units, a row for each sample or pair of samples
    Py_ssize_t delta_stride
    Py_ssize_t* rows  # in the user's matrix
    Py_ssize_t count

cdef struct GradientTarget:  # where finished sums go
    double* totals  # packed like the weights; used unless a single round makes the whole step
    bint is_first, is_last  # the first round starts the totals, and the last of a step updates the weights
    Step step
    OptimizerState state
    double* squares  # for each piece, Σ w² before the update; NULL if nobody asks


cdef Py_ssize_t cut_pieces(const Layout* layout, Piece* pieces) noexcept nogil:
    """Returns how many there are; `pieces` may be NULL to ask only that."""
    cdef const Layer* layer
    cdef Py_ssize_t size = max(<Py_ssize_t>SMALLEST_PIECE, layout.packed // PIECES)
    cdef Py_ssize_t h, panels, rows, height, width, slab, group, count = 0, deltas = 0
    for h in range(layout.depth):
        layer = layout.layers + h
        panels = groups(layer.fan_out, PANEL)
        rows = max(1, layer.rows)  # a lookup may leave the first layer none
        height = round_up(groups(rows, groups(rows, PIECE_ROWS)), TILE_ROWS)
        height = round_up(height, 2) if is_rounded(layer) else height  # partners stay in one piece
        width = groups(panels, groups(panels, max(1, size // (height * PANEL))))
        for slab in range(groups(layer.rows, height)):
            for group in range(groups(panels, width)):
                if pieces != NULL:
                    pieces[count] = Piece(
                        layer, slab * height, min(layer.rows, (slab + 1) * height),
                        group * width, min(panels, (group + 1) * width), deltas,
                    )
                count += 1
        deltas += panels
    return count


cdef void store_inputs(
    const Layout* layout, const Block* block, const Signals* signals, Py_ssize_t first
) noexcept nogil:
    """Put each layer's inputs into the signals, rounded if the layer is. A lookup's entries go with the first's."""
    cdef const Layer* layer
    cdef const real* y
    cdef real* out
    cdef Py_ssize_t h, strip
    for h in range(layout.depth):
        layer = layout.layers + h
        for strip in range(groups(block.count, PANEL)):
            y = y_at(layout, block, strip, layer.below)
            out = signals.y + (first // PANEL + strip) * layout.y_stride + layer.below
            if is_rounded(layer):
                pair_across(out, y, layer.rows, live_samples(block, strip))
            else:
                memcpy(out, y, (layer.above - layer.below) * sizeof(real))


cdef inline void transpose_strip(
    real* panels, Py_ssize_t stride, const real* strip, Py_ssize_t units, Py_ssize_t samples, bint rounded
) noexcept nogil:
    """Write a row in each panel for each sample or pair of samples. `rounded` is a constant where this is inlined."""
    cdef real[LANES * HALF] pairs
    cdef const real* rows[LANES]
    cdef const real* source
    cdef real* out
    cdef Py_ssize_t square, v, i, width = panel_width(rounded)
    for square in range(groups(units, LANES)):
        source, out = strip + square * LANES * PANEL, panels + square // VECTORS * stride
        if rounded:
            pair_across(pairs, source, LANES, samples)
            source = pairs
        for i in range(LANES):
            rows[i] = source + i * width
        for v in range(width // LANES):
            transpose_square(out + (v * PANEL + square % VECTORS) * LANES, rows, v * LANES)


cdef inline bint is_narrow(const Layout* layout, const Layer* layer) noexcept nogil:
    """Whether a layer has so few units, as a regression's output has, that its δ had better stay in strips."""
    return 4 * layer.fan_out <= LANES and not is_looked_up(layout, layer)


cdef inline void store_deltas(
    const Layout* layout, const Block* block, const Signals* signals, Py_ssize_t first
) noexcept nogil:
    """Transpose a block's δ into the signals, from sample `first` on. Spare units are zeros, and stay so."""
    cdef const Layer* layer
    cdef const real* delta
    cdef real* panels = signals.deltas
    cdef Py_ssize_t h, strip, j, sample, stride = signals.delta_stride
    for h in range(layout.depth):
        layer = layout.layers + h
        for strip in range(groups(block.count, PANEL)):
            delta, sample = own_at(layout, block, strip, layer.delta), first + strip * PANEL
            if is_narrow(layout, layer):
                for j in range(layer.fan_out):
                    copy_panel_row(panels + (sample + j) * PANEL, delta + j * PANEL, PANEL)
            elif is_rounded(layer):
                transpose_strip(panels + sample * HALF, stride, delta, layer.fan_out, live_samples(block, strip), True)
            else:
                transpose_strip(panels + sample * PANEL, stride, delta, layer.fan_out, PANEL, False)
        panels += groups(layer.fan_out, PANEL) * stride


cdef inline void sum_samples(
    real* out, const Layout* layout, const Layer* layer, const Signals* signals, const real* deltas, Py_ssize_t panel,
    Py_ssize_t first, Py_ssize_t rows,
) noexcept nogil:
    """Σ δ y for some rows of a panel of weights, given that panel's `deltas`."""
    cdef bint rounded = is_rounded(layer)
    cdef const real* y = signals.y + layer.below + first * panel_width(rounded)
    if is_narrow(layout, layer):
        narrow_product(out, rows, layer.fan_out, y, layout.y_stride, deltas, signals.count)
    else:
        (paired_product if rounded else product)(
            out, rows, layer.fan_out - panel * PANEL, y, layout.y_stride, deltas,
            pair_count(signals.count, HALF) if rounded else signals.count, NULL, False,
        )


cdef double sum_of_squares(const real* weights, Py_ssize_t rows) noexcept nogil:
    cdef vec total = splat(0), w
    cdef Py_ssize_t v
    for v in range(rows * VECTORS):
        w = load(weights + v * LANES)
        total = fma(w, w, total)
    return lane_sum(total, LANES)


cdef double apply_gradient(
    const GradientTarget* target, const Layer* layer, Py_ssize_t panel, Py_ssize_t first, Py_ssize_t rows, real* descent
) noexcept nogil:
    """Hand a finished tile to the totals or the update rule. Returns its weights' Σ w², if the target asks."""
    cdef Py_ssize_t i, at = layer.at + panel * layer.panel_stride + first * PANEL
    cdef double squares = 0
    if target.is_first and not target.is_last:
        for i in range(rows * PANEL):
            target.totals[at + i] = descent[i]
    elif not target.is_last:
        for i in range(rows * PANEL):
            target.totals[at + i] += descent[i]
    else:
        if not target.is_first:
            for i in range(rows * PANEL):
                descent[i] = <real>(target.totals[at + i] + descent[i])
        if target.squares != NULL:
            squares = sum_of_squares(target.state.weights + at, min(rows, layer.fan_in - first))
        update(&target.step, &target.state, layer, panel, first, rows, descent, NULL)
        if is_rounded(layer):
            round_weights(layer, target.state.weights, panel, first, first + rows)
    return squares


cdef double dense_gradient(
    const Layout* layout, const Piece* piece, const Signals* signals, const GradientTarget* target, real* tile
) noexcept nogil:
    cdef const Layer* layer = piece.layer
    cdef const real* deltas
    cdef Py_ssize_t panel, first, rows, at
    cdef double squares = 0
    for panel in range(piece.first_panel, piece.end_panel):
        first, deltas = piece.first_row, signals.deltas + (piece.deltas + panel) * signals.delta_stride
        while first < piece.end_row:
            rows = piece.end_row - first if is_narrow(layout, layer) else tile_height(piece.end_row - first)
            at = layer.at + panel * layer.panel_stride + first * PANEL
            if target.is_last:
                claim_reals(target.state.weights + at, TILE_ROWS * PANEL)
                if target.step.method == ADAM:
                    prefetch_reals(target.state.first + at, TILE_ROWS * PANEL)
                    prefetch_reals(target.state.second + at, TILE_ROWS * PANEL)
                if is_rounded(layer):
                    claim_pairs(layer, target.state.weights, panel, first)
            sum_samples(tile, layout, layer, signals, deltas, panel, first, rows)
            squares += apply_gradient(target, layer, panel, first, rows, tile)
            first += rows
    return squares


cdef void block_gradient(const Layout* layout, const Signals* signals, real* out) noexcept nogil:
    """All of one block's sums, packed like the weights."""
    cdef const Layer* layer
    cdef const real* deltas = signals.deltas
    cdef Py_ssize_t h, panel, at
    for h in range(layout.depth):
        layer = layout.layers + h
        for panel in range(groups(layer.fan_out, PANEL)):
            at = layer.at + panel * layer.panel_stride
            sum_samples(out + at, layout, layer, signals, deltas, panel, 0, layer.rows)
            deltas += signals.delta_stride


cdef double add_block_gradients(
    const Piece* piece, const real* sums, Py_ssize_t blocks, Py_ssize_t stride, const GradientTarget* target, real* tile
) noexcept nogil:
    cdef const Layer* layer = piece.layer
    cdef const real* part
    cdef vec total
    cdef Py_ssize_t panel, block, i, v, at, vectors, rows = piece.end_row - piece.first_row
    cdef double squares = 0
    for panel in range(piece.first_panel, piece.end_panel):
        part = sums + layer.at + panel * layer.panel_stride + piece.first_row * PANEL
        vectors = live_vectors(layer.fan_out - panel * PANEL)
        for i in range(rows):
            for v in range(vectors):
                at = i * PANEL + v * LANES
                total = load(part + at)
                for block in range(1, blocks):
                    total = add(total, load(part + block * stride + at))
                store(tile + at, total)
        squares += apply_gradient(target, layer, panel, piece.first_row, rows, tile)
    return squares
