# The forward pass:  netʰⱼ = Σᵢ wʰᵢⱼ yʰ⁻¹ᵢ,  yʰⱼ = f(netʰⱼ).

cdef enum:
    SLAB_BYTES = 12_288  # of a panel of weights, and as much of a strip: together they stay in the nearest cache
    STREAMED_ROWS = 8  # rows of a wide matrix that a single sample reads side by side


cdef inline void activate_units(
    const Layout* layout, const Layer* layer, const Block* block, Py_ssize_t strip, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef real* slopes = own_at(layout, block, strip, layer.slope)
    if layer.activation != SOFTMAX:
        activate(
            layer.activation, net_at(layout, layer, block, strip) + first * PANEL,
            y_at(layout, block, strip, layer.above) + first * PANEL,
            NULL if slopes == NULL else slopes + first * PANEL, count * VECTORS,
        )


cdef void dense_layer(const Layout* layout, const Layer* layer, const real* weights, const Block* block) noexcept nogil:
    cdef Py_ssize_t strips = groups(block.count, PANEL), strip, panel, count, first, depth
    cdef Py_ssize_t at = layer.at, panel_stride = layer.panel_stride
    cdef Strips y = Strips(block.y + layer.below, layout.y_stride, layer.fan_in)
    cdef bint rectify = layer.activation == RELU and layer.slope < 0  # with no slope to keep, the tile can finish y
    cdef bint resume = is_looked_up(layout, layer), rounded = is_rounded(layer)
    if rounded:
        at, panel_stride, y = layer.paired_down, layer.pair_stride, round_strips(block, y, 1)
    cdef Py_ssize_t slab = y.depth
    if slab * PANEL * sizeof(real) > SLAB_BYTES:
        slab = groups(slab, groups(slab * PANEL * sizeof(real), SLAB_BYTES))
    for panel in range(groups(layer.fan_out, PANEL)):
        count = min(<Py_ssize_t>PANEL, layer.fan_out - panel * PANEL)
        first = 0
        while first < y.depth:
            depth = min(slab, y.depth - first)
            for strip in range(strips):
                (paired_transposed_product if rounded else transposed_product)(
                    net_at(layout, layer, block, strip) + panel * PANEL * PANEL, count, live_samples(block, strip),
                    weights + at + panel * panel_stride + first * layer.row_stride, layer.row_stride,
                    y.first + strip * y.stride + first * PANEL, depth, biases_of(layer, weights, panel),
                    resume or first > 0, rectify and first + depth == y.depth,
                )
            first += depth
        for strip in range(0 if rectify else strips):
            activate_units(layout, layer, block, strip, panel * PANEL, count)


cdef void narrow_layer(
    const Layout* layout, const Layer* layer, const real* weights, const Block* block
) noexcept nogil:
    """A tile of one or two units would wait on its own sums, so each unit takes the whole block as a row product."""
    cdef real[BLOCK_ROWS] net
    cdef const real* biases = biases_of(layer, weights, 0)
    cdef Py_ssize_t strips = groups(block.count, PANEL), strip, j, v
    for j in range(layer.fan_out):
        for v in range(strips * VECTORS):
            store(net + v * LANES, splat(0 if biases == NULL else biases[j]))
        for strip in range(strips if is_looked_up(layout, layer) else 0):
            copy_panel_row(net + strip * PANEL, net_at(layout, layer, block, strip) + j * PANEL, PANEL)
        row_product(
            net, block.y + layer.below, block.count,
            RowProduct(weights + layer.at + j, layer.row_stride, NULL, layer.fan_in, PANEL, layout.y_stride),
        )
        for strip in range(strips):
            copy_panel_row(net_at(layout, layer, block, strip) + j * PANEL, net + strip * PANEL, PANEL)
    for strip in range(strips):
        activate_units(layout, layer, block, strip, 0, layer.fan_out)


cdef inline void start_row(const Layer* layer, const real* weights, real* net) noexcept nogil:
    cdef const real* biases
    cdef Py_ssize_t v
    for v in range(groups(layer.fan_out, LANES)):
        biases = biases_of(layer, weights, v // VECTORS)
        store(net + v * LANES, splat(0) if biases == NULL else load(biases + v % VECTORS * LANES))


cdef void add_picked_rows(
    const Layer* layer, const real* weights, const real* x, const Py_ssize_t* picks, Py_ssize_t count, real* net
) noexcept nogil:
    cdef RowProduct task = RowProduct(x, 1, picks, count, layer.row_stride, layer.panel_stride)
    row_product(net, weights + layer.at, layer.fan_out, task)


cdef inline void add_constant_input(const Layout* layout, const Layer* layer, const Block* block) noexcept nogil:
    """With an input that is always 1, the gradient treats the biases as one more row of weights."""
    cdef Py_ssize_t strip, v
    for strip in range(groups(block.count, PANEL)):
        for v in range(VECTORS):
            store(y_at(layout, block, strip, layer.below) + layer.fan_in * PANEL + v * LANES, splat(1))


cdef inline bint has_product(const Layout* layout, const Layer* layer) noexcept nogil:
    """False if a lookup makes the whole net."""
    return not is_looked_up(layout, layer) or (layout.is_packed and layer.fan_in > 0)


cdef void forward(
    const Layout* layout, const Weights* weights, const Source* source, const Py_ssize_t* rows, const Block* block,
    const Dropout* dropout, Py_ssize_t turn,
) noexcept nogil:
    """Take a gathered block through every layer. `dropout` may be NULL."""
    cdef const Layer* layer
    cdef Py_ssize_t h, strip, v
    if layout.lookup != NULL:
        look_up_block(layout, weights, source, rows, block)
    for h in range(layout.depth):
        layer = layout.layers + h
        if not has_product(layout, layer):
            for strip in range(groups(block.count, PANEL)):
                activate_units(layout, layer, block, strip, 0, layer.fan_out)
        elif layer.fan_out <= 2 and layer.fan_out * PANEL < block.count:
            narrow_layer(layout, layer, weights.layers, block)
        else:
            dense_layer(layout, layer, weights.layers, block)
        if layout.purpose != PREDICT:
            add_constant_input(layout, layer, block)
        if dropout != NULL and dropout.threshold and layer != layout.top:
            for strip in range(groups(block.count, PANEL)):
                drop_strip(
                    dropout[0], turn + strip * PANEL, h, y_at(layout, block, strip, layer.above),
                    own_at(layout, block, strip, layer.slope), layer.fan_out,
                )
    if layout.top.activation == SOFTMAX:
        for strip in range(groups(block.count, PANEL)):
            for v in range(groups(live_samples(block, strip), LANES)):
                softmax(
                    own_at(layout, block, strip, layout.top.net) + v * LANES,
                    y_at(layout, block, strip, layout.top.above) + v * LANES, layout.top.fan_out,
                )


cdef inline void add_row_product(
    const Layout* layout, const Layer* layer, const real* weights, const real* y, real* net
) noexcept nogil:
    """A wide layer is bound by reading its weights, so it skips those of inputs that are 0, as half of ReLU's are."""
    cdef RowProduct task = RowProduct(y, 1, NULL, layer.fan_in, layer.row_stride, layer.panel_stride)
    cdef real[STREAMED_ROWS] x
    cdef Py_ssize_t[STREAMED_ROWS] picks
    cdef Py_ssize_t i, count = 0
    if layout.purpose == LEARN and layer.fan_out <= 2 * LANES:  # only predictions must have a batch's bits
        for i in range(groups(layer.fan_out, LANES)):
            split_row_tile(net + i * LANES, weights + layer.at + i * LANES, &task)
        return
    if layer.fan_out <= 2 * ROW_VECTORS * LANES:
        row_product(net, weights + layer.at, layer.fan_out, task)
        return
    for i in range(layer.fan_in):
        x[count], picks[count] = y[i], i
        count += y[i] != 0
        if count == STREAMED_ROWS or i == layer.fan_in - 1:
            add_picked_rows(layer, weights, x, picks, count, net)
            count = 0


cdef void forward_row(
    const Layout* layout, const Weights* weights, const Source* source, Py_ssize_t row, const Block* block,
    const Dropout* dropout, Py_ssize_t turn,
) noexcept nogil:
    """Take a single row through every layer. Its outputs fill the first vector of a strip, as the losses expect."""
    cdef const Layer* layer
    cdef real* y
    cdef real* slopes
    cdef Sample sample
    cdef Py_ssize_t h, k
    for h in range(layout.depth):
        layer = layout.layers + h
        y = block.own + layout.along_lanes if layer == layout.top else block.y + layer.above
        slopes = own_at(layout, block, 0, layer.slope)
        block.y[layer.below + layer.fan_in] = 1
        if is_looked_up(layout, layer):
            sample = Sample(source, row, block.y, y, 0, layout.lookup.run_count)
            look_up_sample(layout, weights, &sample)
        else:
            start_row(layer, weights.layers, y)
        if has_product(layout, layer):
            add_row_product(layout, layer, weights.layers, block.y + layer.below, y)
        if layer != layout.top:
            activate(layer.activation, y, y, slopes, groups(layer.fan_out, LANES))
            if dropout != NULL and dropout.threshold:
                drop_row(dropout[0], turn, h, y, slopes, layer.fan_out)
    layer = layout.top
    for k in range(layer.fan_out):
        store(block.own + layer.net + k * PANEL, splat(block.own[layout.along_lanes + k]))
    if layer.activation == SOFTMAX:
        softmax(block.own + layer.net, block.y + layer.above, layer.fan_out)
    else:
        activate_units(layout, layer, block, 0, 0, layer.fan_out)
