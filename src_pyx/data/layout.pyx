# The memory layout of weights and signals.
#
# A layer's weights are a matrix with a row for each input and a column for each unit. The biases are one more row,
# fed by a constant input of 1. Python sees these matrices compact and row-major; long jobs pack them into panels.
#
# Samples run along the vector lanes: a strip holds PANEL samples, with one row of the panel for each unit.
# A block is a few strips that go through all the layers together. In a single-row layout, units run along the lanes.
#
# With a lookup, the first Layer has only the dense inputs and the biases. The other inputs' weights are read from the
# table, which is row-major and has a row for every input.

cdef enum Purpose:
    PREDICT  # keeps only the layer below
    LEARN  # keeps every y; each delta replaces its slope
    INSPECT  # keeps everything

cdef enum:
    BLOCK_ROWS = 64  # no block has more
    SLACK = 16  # reals that may be read, and ignored, past the end of compact weights
    WEIGHTS_IN_CACHE = 200_000  # bytes
    SIGNALS_IN_CACHE = 28_000
    ROWS_TOGETHER = 8  # when weights are packed

cdef struct Layer:
    Py_ssize_t fan_in, fan_out
    Py_ssize_t rows  # fan_in, and one for the biases
    int activation
    Py_ssize_t compact_at
    Py_ssize_t at, row_stride, panel_stride  # of the weights as this layout reads them
    Py_ssize_t below, above  # y of the inputs and of the units, in a strip of Block.y
    Py_ssize_t net, slope, delta  # in a strip of Block.own; net is -1 where y overwrites it
    Py_ssize_t paired_down, paired_across, pair_stride  # of the weights' bfloat16 copies; the stride is 0 without them

cdef struct Layout:
    Layer* layers
    Layer* top
    Py_ssize_t depth
    Purpose purpose
    bint is_packed
    Py_ssize_t strip_samples  # PANEL, or 1 for a single row
    Py_ssize_t inputs
    const Lookup* lookup  # NULL if the first layer is all a dense product
    bint sparse  # the lookup reads a sparse matrix's entries where they lie
    Py_ssize_t entries  # in a strip of Block.y
    Py_ssize_t table_stride, pitch  # from row to row of the table, and of its sums and descents
    Py_ssize_t parameters, packed, pairs  # counts of reals
    Py_ssize_t y_stride, own_stride
    Py_ssize_t columns, input_slope, input_delta, targets, weight, along_lanes  # in a strip of Block.own
    Py_ssize_t staged  # reals of Block.staged
    Py_ssize_t block_strips
    double work  # of one row's forward pass

cdef struct Weights:
    real* layers
    real* table
    real* sums  # running sums of the bins' rows, or NULL
    real scale  # on the table's one-hot and sparse rows

cdef struct Block:
    real* y  # what the gradient reads, so other threads too
    real* own
    real* staged  # rows on their way into a strip, or strips in bfloat16
    Py_ssize_t count  # of samples


@cython.final
cdef class Layers:
    """A network's sizes and activations, without its weights."""

    cdef tuple sizes, activations
    cdef bint bias
    cdef readonly Py_ssize_t parameters

    def __cinit__(self, sizes, activations, bint bias):
        self.sizes, self.bias = tuple([int(size) for size in sizes]), bias
        self.activations = tuple([ACTIVATIONS.index(name) for name in activations])
        if len(self.sizes) != len(self.activations) + 1 or not self.activations or min(self.sizes) < 1:
            raise ValueError("a network needs layers of at least one unit, and an activation for each")
        if SOFTMAX in self.activations[:len(self.activations) - 1]:
            raise ValueError("softmax is for the output layer")
        parameters = sum([(fan_in + bias) * fan_out for fan_in, fan_out in zip(self.sizes, self.sizes[1:])])
        if parameters > 1 << 44:
            raise MemoryError("the network is too large to address")
        self.parameters = parameters

    cdef Layout lay_out(
        self, Arena arena, Purpose purpose, Py_ssize_t columns, bint packed, bint single_row, const Lookup* lookup
    ) except *:
        """`columns` is the width of the user's rows, which features may turn into more inputs."""
        cdef Layout layout
        cdef Layer* layer
        cdef Py_ssize_t h
        memset(&layout, 0, sizeof(layout))
        layout.depth, layout.purpose, layout.is_packed = len(self.activations), purpose, packed
        layout.inputs, layout.strip_samples = self.sizes[0], 1 if single_row else PANEL
        layout.lookup, layout.sparse = lookup, lookup != NULL and lookup.runs.shape == LINEAR
        layout.table_stride, layout.pitch = self.sizes[1], round_up(self.sizes[1], PANEL)
        layout.layers = <Layer*>arena.zeros(layout.depth, sizeof(Layer))
        layout.top = layout.layers + layout.depth - 1
        for h in range(layout.depth):
            layer = layout.layers + h
            layer.fan_in, layer.fan_out, layer.activation = self.sizes[h], self.sizes[h + 1], self.activations[h]
            if h == 0 and lookup != NULL:
                layer.fan_in = lookup.dense.count
            layer.rows = layer.fan_in + self.bias
        place_weights(&layout)
        place_signals(&layout, 0 if layout.sparse else columns, single_row)
        return layout


cdef inline bint is_looked_up(const Layout* layout, const Layer* layer) noexcept nogil:
    return layout.lookup != NULL and layer == layout.layers


cdef inline Py_ssize_t compact_row(const Layout* layout, const Layer* layer, Py_ssize_t i) noexcept nogil:
    """Where a layer's row i starts in the compact weights."""
    return layer.compact_at + (layout.lookup.dense_rows[i] if is_looked_up(layout, layer) else i) * layer.fan_out


cdef inline Py_ssize_t table_size(const Layout* layout) noexcept nogil:
    """In a trainer's arrays."""
    return 0 if layout.lookup == NULL else layout.inputs * layout.pitch


cdef inline Py_ssize_t entries_per_sample(const Layout* layout) noexcept nogil:
    """A guess, for counting work."""
    return 0 if layout.lookup == NULL else 32 if layout.sparse else layout.lookup.run_count


cdef void place_weights(Layout* layout) noexcept nogil:
    cdef Layer* layer
    cdef Py_ssize_t h
    layout.work = 3.0 * entries_per_sample(layout) * groups(layout.layers.fan_out, LANES)
    for h in range(layout.depth):
        layer = layout.layers + h
        layer.compact_at = layout.parameters
        if h == 0:  # the rows that are looked up; so even an unpacked layer finds its biases after `fan_in` rows
            layout.parameters = (layout.inputs - layer.fan_in) * layer.fan_out
        if layout.is_packed:  # an odd number of rows keeps the panels out of each other's cache sets
            layer.at, layer.row_stride, layer.panel_stride = layout.packed, PANEL, (layer.rows | 1) * PANEL
        else:
            layer.at, layer.row_stride, layer.panel_stride = layout.parameters, layer.fan_out, PANEL
        layout.parameters += layer.rows * layer.fan_out
        layout.packed += groups(layer.fan_out, PANEL) * (layer.rows | 1) * PANEL
        layout.work += (16.0 + layer.rows) * layer.fan_out / LANES
    layout.packed += LANES * PANEL  # a single row's deltas read whole squares of weights


cdef inline Py_ssize_t reserve(Py_ssize_t* used, Py_ssize_t units, bint single_row) noexcept nogil:
    """Room for the units, the constant input, and the padding that whole vectors touch."""
    cdef Py_ssize_t at = used[0]
    used[0] += round_up(units + LANES, PANEL) if single_row else round_up(units + 1, LANES) * PANEL
    return at


cdef void place_signals(Layout* layout, Py_ssize_t columns, bint single_row) noexcept nogil:
    cdef Py_ssize_t inputs = layout.layers.fan_in
    cdef Py_ssize_t h, below, widest = 0, y = 0, own = 0
    cdef Py_ssize_t[2] alternate
    cdef Layer* layer
    cdef bint along_lanes

    below = reserve(&y, inputs, single_row)
    if layout.lookup != NULL and not layout.sparse:
        layout.entries = reserve(&y, 2 * layout.lookup.run_count, single_row)
    for h in range(layout.depth):
        widest = max(widest, layout.layers[h].fan_out)
    if layout.purpose == PREDICT:
        for h in range(min(2, layout.depth - 1)):
            alternate[h] = reserve(&y, widest, single_row)
    for h in range(layout.depth):
        layer = layout.layers + h
        along_lanes = single_row and layer != layout.top  # the output layer always works on a strip
        layer.below = below
        if layout.purpose == PREDICT and layer != layout.top:
            layer.above = alternate[h % 2]
        else:
            layer.above = reserve(&y, layer.fan_out, along_lanes)
        layer.net = layer.slope = layer.delta = -1
        if layout.purpose == INSPECT or layer == layout.top:
            layer.net = reserve(&own, layer.fan_out, along_lanes)
        if layout.purpose != PREDICT or layer == layout.top:
            layer.slope = layer.delta = reserve(&own, layer.fan_out, along_lanes)
        if layout.purpose == INSPECT or layer == layout.top:
            layer.delta = reserve(&own, layer.fan_out, along_lanes)
        below = layer.above
    layout.targets = reserve(&own, layout.top.fan_out, False)
    layout.weight = reserve(&own, 0, False)
    layout.along_lanes = reserve(&own, layout.top.fan_out, True)
    layout.columns = reserve(&own, columns, single_row)
    if layout.purpose == INSPECT:
        layout.input_slope, layout.input_delta = reserve(&own, inputs, False), reserve(&own, inputs, False)
    layout.y_stride, layout.own_stride = (y // PANEL | 1) * PANEL, (own // PANEL | 1) * PANEL
    layout.staged = 0 if single_row else LANES * round_up(max(columns, widest), PANEL)
    if layout.lookup != NULL and not single_row:
        layout.staged = max(layout.staged, BLOCK_ROWS * layout.pitch)

    # Small weights are cheap to read again, so the signals get the nearest cache; large ones want many samples a visit.
    layout.block_strips = max(1, BLOCK_ROWS // PANEL)
    if layout.parameters * sizeof(real) < WEIGHTS_IN_CACHE:
        h = SIGNALS_IN_CACHE // (max(inputs, widest) * PANEL * sizeof(real))
        layout.block_strips = max(1, min(layout.block_strips, h))


cdef Block* new_blocks(Arena arena, const Layout* layout, int threads, bint with_y) except NULL:
    """Each thread's scratch."""
    cdef Block* blocks = <Block*>arena.zeros(threads, sizeof(Block))
    cdef Py_ssize_t own = layout.block_strips * layout.own_stride
    cdef Py_ssize_t y = layout.block_strips * layout.y_stride if with_y else 0
    cdef int thread
    for thread in range(threads):
        blocks[thread].own = arena.reals(own + y + layout.staged + 8 * LINE)
        blocks[thread].y = blocks[thread].own + own
        blocks[thread].staged = blocks[thread].y + y
    return blocks


cdef inline real* y_at(const Layout* layout, const Block* block, Py_ssize_t strip, Py_ssize_t at) noexcept nogil:
    return block.y + strip * layout.y_stride + at


cdef inline real* own_at(const Layout* layout, const Block* block, Py_ssize_t strip, Py_ssize_t at) noexcept nogil:
    return NULL if at < 0 else block.own + strip * layout.own_stride + at


cdef inline real* net_at(const Layout* layout, const Layer* layer, const Block* block, Py_ssize_t strip) noexcept nogil:
    if layer.net < 0:
        return y_at(layout, block, strip, layer.above)
    return own_at(layout, block, strip, layer.net)


cdef inline const real* biases_of(const Layer* layer, const real* weights, Py_ssize_t panel) noexcept nogil:
    if layer.rows == layer.fan_in:
        return NULL
    return weights + layer.at + panel * layer.panel_stride + layer.fan_in * layer.row_stride


cdef inline Py_ssize_t live_samples(const Block* block, Py_ssize_t strip) noexcept nogil:
    return min(<Py_ssize_t>PANEL, block.count - strip * PANEL)


cdef struct Transfer:
    const Layout* layout
    real* compact
    real* packed
    bint packing
    Py_ssize_t shares


cdef void transfer_share(void* job, Py_ssize_t share, int thread) noexcept nogil:
    """Copy a share of each layer's rows between the compact and the packed form."""
    cdef Transfer transfer = (<const Transfer*>job)[0]
    cdef const Layer* layer
    cdef real* compact[ROWS_TOGETHER]
    cdef real* packed
    cdef Py_ssize_t h, i, first, end, rows, panel, width
    for h in range(transfer.layout.depth):
        layer = transfer.layout.layers + h
        first, end = layer.rows * share // transfer.shares, layer.rows * (share + 1) // transfer.shares
        while first < end:
            rows = min(<Py_ssize_t>ROWS_TOGETHER, end - first)
            for i in range(rows):
                compact[i] = transfer.compact + compact_row(transfer.layout, layer, first + i)
            for panel in range(groups(layer.fan_out, PANEL)):
                width = min(<Py_ssize_t>PANEL, layer.fan_out - panel * PANEL)
                packed = transfer.packed + layer.at + panel * layer.panel_stride + first * PANEL
                for i in range(rows):
                    if transfer.packing:
                        copy_panel_row(packed + i * PANEL, compact[i] + panel * PANEL, width)
                    else:
                        copy_panel_row(compact[i] + panel * PANEL, packed + i * PANEL, width)
            first += rows


cdef inline void copy_panel_row(real* out, const real* row, Py_ssize_t width) noexcept nogil:
    """A call of memcpy would cost more than so short a row."""
    cdef Py_ssize_t i
    if width == PANEL:
        for i in range(VECTORS):
            store(out + i * LANES, load(row + i * LANES))
    else:
        for i in range(PANEL):
            if i < width:
                out[i] = row[i]


cdef int lead_transfer(void* job, Team* team) except -1 nogil:
    (<Transfer*>job).shares = 4 * team.size - 3
    run_phase(team, transfer_share, job, (<Transfer*>job).shares)
    return 0


cdef int transfer_weights(const Layout* layout, real* compact, real* packed, bint packing, int threads) except -1:
    cdef Transfer transfer = Transfer(layout, compact, packed, packing, 1)
    cdef double work = 3.0 * (layout.parameters if layout.lookup == NULL else layout.packed)
    if work < WORK_WORTH_A_THREAD:
        transfer_share(&transfer, 0, 0)
        return 0
    return run_team(lead_transfer, &transfer, helpful_threads(threads, work, work))
