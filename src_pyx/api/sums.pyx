# The loss and its derivatives summed over all examples, for the full-batch solvers.

cdef struct Evaluation:  # one pass over the examples at fixed weights
    Sweep sweep
    const ExampleSet* examples
    Weights weights
    double* losses  # for each strip
    Py_ssize_t offset  # the position of the sweep's first row
    real* out
    Py_ssize_t out_stride


cdef inline void forward_block(const Evaluation* evaluation, const Block* block, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t[BLOCK_ROWS] rows
    cdef Py_ssize_t turn = evaluation.offset + first
    cdef const Layout* layout = &evaluation.sweep.layout
    gather_and_forward(layout, evaluation.examples, &evaluation.weights, NULL, turn, block, rows, NULL)


cdef void visit_for_loss(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    cdef const Evaluation* evaluation = <const Evaluation*>job
    forward_block(evaluation, block, first)
    block_loss_and_delta(&evaluation.sweep.layout, &evaluation.examples.loss, block, evaluation.losses + first // PANEL)


cdef inline void copy_units(real* out, const real* strip, Py_ssize_t units, Py_ssize_t samples) noexcept nogil:
    cdef Py_ssize_t s, j
    for s in range(samples):
        for j in range(units):
            out[s * units + j] = strip[j * PANEL + s]


cdef void visit_for_signals(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    """Write each layer's net, y and δ, as three row-major matrices."""
    cdef const Evaluation* evaluation = <const Evaluation*>job
    cdef const Layout* layout = &evaluation.sweep.layout
    cdef const Layer* layer
    cdef real* matrices = evaluation.out
    cdef real* out
    cdef Py_ssize_t h, strip, size, live
    visit_for_loss(job, block, first)
    backward(layout, evaluation.weights.layers, block)
    for h in range(layout.depth):
        layer = layout.layers + h
        size = evaluation.sweep.rows * layer.fan_out
        for strip in range(groups(block.count, PANEL)):
            out, live = matrices + (first + strip * PANEL) * layer.fan_out, live_samples(block, strip)
            copy_units(out, own_at(layout, block, strip, layer.net), layer.fan_out, live)
            copy_units(out + size, y_at(layout, block, strip, layer.above), layer.fan_out, live)
            copy_units(out + 2 * size, own_at(layout, block, strip, layer.delta), layer.fan_out, live)
        matrices += 3 * size


cdef inline real* write_derivatives(
    const Layout* layout, const Layer* layer, const Block* block, real* out, Py_ssize_t out_stride
) noexcept nogil:
    """∂o/∂wᵢⱼ = yᵢ δⱼ, a row of `out` for each weight. Returns the row after them."""
    cdef const real* y
    cdef const real* delta
    cdef Py_ssize_t i, j, strip, v, strips = groups(block.count, PANEL)
    cdef Py_ssize_t y_stride = layout.y_stride, own_stride = layout.own_stride
    for i in range(layer.rows):
        for j in range(layer.fan_out):
            y, delta = block.y + layer.below + i * PANEL, block.own + layer.delta + j * PANEL
            for strip in range(strips):
                for v in range(VECTORS):
                    store(out + strip * PANEL + v * LANES, mul(load(y + v * LANES), load(delta + v * LANES)))
                y += y_stride
                delta += own_stride
            out += out_stride
    return out


cdef void visit_for_jacobian(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    """Write the derivatives of each output and then its residuals t - o, both times the root of the sample's weight."""
    cdef const Evaluation* evaluation = <const Evaluation*>job
    cdef const Layout* layout = &evaluation.sweep.layout
    cdef const Layer* top = layout.top
    cdef real* out
    cdef real* row
    cdef real* own
    cdef vec scale, residual
    cdef Py_ssize_t k, h, v, j, p, spare = round_up(block.count, PANEL) - block.count

    forward_block(evaluation, block, first)
    for k in range(top.fan_out):
        out = evaluation.out + k * round_up(evaluation.sweep.rows, PANEL) + first
        seed_output(layout, block, k)
        for v in range(groups(block.count, LANES)):
            own = own_at(layout, block, v // VECTORS, v % VECTORS * LANES)
            scale = root(load(own + layout.weight))
            for j in range(top.fan_out):
                store(own + top.delta + j * PANEL, mul(scale, load(own + top.delta + j * PANEL)))
            residual = sub(
                load(own + layout.targets + k * PANEL),
                load(y_at(layout, block, v // VECTORS, top.above + k * PANEL + v % VECTORS * LANES)),
            )
            store(out + layout.parameters * evaluation.out_stride + v * LANES, mul(scale, residual))
        backward(layout, evaluation.weights.layers, block)
        row = out
        for h in range(layout.depth):
            row = write_derivatives(layout, layout.layers + h, block, row, evaluation.out_stride)
        for p in range(layout.parameters + 1 if spare else 0):
            memset(out + p * evaluation.out_stride + block.count, 0, spare * sizeof(real))


cdef Weights open_weights(Arena arena, const Layout* layout, weights, int threads) except *:
    cdef real* compact = <real*>arena.hold(weights, REAL, layout.parameters)
    cdef Py_ssize_t last_row = (layout.inputs - 1) * layout.table_stride
    if layout.lookup != NULL and last_row + round_up(layout.table_stride, LANES) > layout.parameters:
        compact = <real*>memcpy(arena.reals(layout.parameters + SLACK), compact, layout.parameters * sizeof(real))
    return pack_weights(arena, layout, compact, threads)


cdef Evaluation* new_evaluation(Arena arena, Examples examples, Purpose purpose, weights, int threads) except NULL:
    cdef Evaluation* evaluation = <Evaluation*>arena.zeros(1, sizeof(Evaluation))
    cdef Layout* layout = &evaluation.sweep.layout
    layout[0] = examples.lay_out(arena, purpose, False)
    evaluation.examples, evaluation.weights = &examples.set, open_weights(arena, layout, weights, threads)
    evaluation.sweep.rows, evaluation.sweep.work, evaluation.sweep.job = examples.set.count, layout.work, evaluation
    return evaluation


cdef double run_evaluation(Evaluation* evaluation, Arena arena, int threads) except? -1:
    cdef Py_ssize_t strip, strips = groups(evaluation.sweep.rows, PANEL)
    cdef double total = 0
    evaluation.losses = <double*>arena.zeros(strips, sizeof(double))
    run_sweep(&evaluation.sweep, arena, threads)
    for strip in range(strips):
        total += evaluation.losses[strip]
    return total


def total_loss(Examples examples not None, weights, int threads):
    cdef Arena arena = Arena()
    cdef Evaluation* evaluation = new_evaluation(arena, examples, PREDICT, weights, threads)
    evaluation.sweep.visit = visit_for_loss
    return run_evaluation(evaluation, arena, threads)


def trace(Examples examples not None, weights, int threads):
    """The net, y and δ matrices of each layer in turn, in one flat array."""
    cdef Arena arena = Arena()
    cdef Evaluation* evaluation = new_evaluation(arena, examples, INSPECT, weights, threads)
    values = new_array((3 * sum(examples.layers.sizes[1:]) * examples.set.count,), REAL, False)
    evaluation.sweep.visit, evaluation.out = visit_for_signals, <real*>cnp.PyArray_DATA(values)
    run_evaluation(evaluation, arena, threads)
    return values


def jacobian_rows(Examples examples not None, weights, Py_ssize_t first, Py_ssize_t end, list spare not None):
    """For these examples, [J e]ᵀ: a row for each weight and one of residuals. Padding columns are zeros.

    The run is a view of the array that `spare` then holds, and that the next call with this list overwrites.
    """
    cdef Arena arena = Arena()
    cdef Evaluation* evaluation = new_evaluation(arena, examples, INSPECT, weights, 1)
    if not 0 <= first < end <= examples.set.count:
        raise IndexError("these examples do not exist")
    columns = <object>evaluation.sweep.layout.top.fan_out * round_up(end - first, PANEL)
    evaluation.out_stride = (columns // PANEL | 1) * PANEL
    size = <object>(evaluation.sweep.layout.parameters + 1) * evaluation.out_stride
    if not spare or len(spare[0]) < size:
        spare[:] = [new_array((size,), REAL, False)]
    room = spare[0]
    evaluation.sweep.visit, evaluation.out = visit_for_jacobian, <real*>arena.hold(room, REAL, size)
    evaluation.sweep.rows, evaluation.offset = end - first, first
    run_sweep(&evaluation.sweep, arena, 1)
    return room[:size].reshape(-1, evaluation.out_stride)[:, :columns]


cdef struct GradientJob:
    Batch* batch
    double loss


cdef int lead_gradient(void* job, Team* team) except -1 nogil:
    cdef GradientJob* total = <GradientJob*>job
    return run_batch(total.batch, team, 0, total.batch.examples.count, False, &total.loss)


def total_gradient(Examples examples not None, weights, int threads):
    """E and ∂E/∂w, in float64."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t h, i, j, count = examples.set.count
    cdef Batch* batch = new_batch(arena, examples, count, False, False)
    cdef const Layout* layout = &batch.layout
    cdef const Layer* layer
    cdef GradientJob total = GradientJob(batch, 0)
    batch.weights = open_weights(arena, layout, weights, threads)
    batch.target.totals = <double*>arena.zeros(layout.packed, sizeof(double))
    gradient = new_array((layout.parameters,), cnp.NPY_FLOAT64, layout.lookup != NULL)
    batch.table.gradient = <double*>cnp.PyArray_DATA(gradient)
    threads = helpful_threads(threads, step_work(batch, batch.capacity) / 2, step_work(batch, count))
    allocate_scratch(arena, batch, threads)
    run_team(lead_gradient, &total, threads)

    cdef double* out
    for h in range(layout.depth):
        layer = layout.layers + h
        for i in range(layer.rows):
            out = batch.table.gradient + compact_row(layout, layer, i)
            for j in range(layer.fan_out):
                out[j] = -batch.target.totals[layer.at + j // PANEL * layer.panel_stride + i * PANEL + j % PANEL]
    return total.loss, gradient
