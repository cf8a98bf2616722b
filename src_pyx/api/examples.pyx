# Rows with their targets and weights, and the loss that compares them with a network's outputs.

cdef struct ExampleSet:  # the part of Examples that the kernels read without the GIL
    Inputs inputs
    const Py_ssize_t* index  # the example at position p is this row of the inputs; NULL if it is row p
    Py_ssize_t count
    Source targets  # by position, unless there are classes
    const int32_t* classes  # by position: the output whose target is 1, while the others' is `low`
    real low
    const double* weights  # by position, or NULL
    Loss loss


@cython.final
cdef class Examples:
    """Rows, targets and a loss for one network shape. It is checked once, and threads may then share it."""

    cdef Arena arena
    cdef Layers layers
    cdef Encoder encoder, target_encoder
    cdef ExampleSet set

    def __cinit__(
        self, Layers layers not None, X, Encoder encoder not None, index, cnp.ndarray targets not None,
        Encoder target_encoder not None, double low, weights, loss, loss_parameters, double ceiling,
    ):
        cdef ExampleSet* examples = &self.set
        cdef Py_ssize_t outputs = layers.sizes[len(layers.sizes) - 1]
        self.arena, self.layers, self.encoder, self.target_encoder = Arena(), layers, encoder, target_encoder
        encoder.check_fits(layers)
        examples.inputs = Inputs(open_source(self.arena, X, &encoder.scaling), encoder.features)
        examples.count = examples.inputs.source.rows if index is None else len(index)
        if (
            examples.count == 0 or target_encoder.scaling.columns != outputs or cnp.PyArray_NDIM(targets) == 0
            or cnp.PyArray_DIM(targets, 0) != examples.count
        ):
            raise ValueError("expected at least one row, and a target for each row and output")
        if index is not None:
            examples.index = self.arena.indices(index, examples.count, examples.inputs.source.rows)
        if cnp.PyArray_NDIM(targets) == 1:
            examples.classes = <int32_t*>self.arena.hold(targets, cnp.NPY_INT32, examples.count)
            examples.low = <real>low
        else:
            examples.targets = open_source(self.arena, targets, &target_encoder.scaling)
        if weights is not None:
            examples.weights = <const double*>self.arena.hold(weights, cnp.NPY_FLOAT64, examples.count)
        examples.loss.kind, examples.loss.ceiling = <LossKind><int>LOSSES.index(loss), ceiling
        examples.loss.parameters = <const double*>self.arena.hold(loss_parameters, cnp.NPY_FLOAT64, outputs)

    cdef Layout lay_out(self, Arena arena, Purpose purpose, bint single_row) except *:
        cdef const Lookup* lookup = NULL if purpose == INSPECT else self.encoder.lookup_for(&self.set.inputs.source)
        return self.layers.lay_out(arena, purpose, self.encoder.scaling.columns, True, single_row, lookup)


cdef inline Py_ssize_t row_at(const ExampleSet* examples, Py_ssize_t position) noexcept nogil:
    return position if examples.index == NULL else at_most(examples.index[position], examples.inputs.source.rows - 1)


cdef inline void prefetch_example(const ExampleSet* examples, Py_ssize_t position) noexcept nogil:
    prefetch_row(&examples.inputs.source, row_at(examples, position))
    if examples.classes != NULL:
        prefetch_far(examples.classes + position)
    else:
        prefetch_far(examples.targets.data + position * examples.targets.row_stride)
    if examples.weights != NULL:
        prefetch_far(examples.weights + position)


cdef inline void class_targets(const ExampleSet* examples, vec classes, real* t, Py_ssize_t outputs) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(outputs):
        store(t + k * PANEL, if_equal(classes, splat(<real>k), splat(1), splat(examples.low)))


cdef void gather_targets(
    const Layout* layout, const ExampleSet* examples, const Py_ssize_t* positions, const Block* block, Py_ssize_t strip
) noexcept nogil:
    cdef real* t = own_at(layout, block, strip, layout.targets)
    cdef real* weight = own_at(layout, block, strip, layout.weight)
    cdef real[PANEL] classes
    cdef Py_ssize_t s
    if examples.classes == NULL:
        read_strip(&examples.targets, positions, block.staged, t)
    else:
        for s in range(PANEL):
            classes[s] = <real>examples.classes[positions[s]]
        for s in range(VECTORS):
            class_targets(examples, load(classes + s * LANES), t + s * LANES, layout.top.fan_out)
    for s in range(PANEL):
        weight[s] = 1 if examples.weights == NULL else <real>examples.weights[positions[s]]


cdef void gather_and_forward(
    const Layout* layout, const ExampleSet* examples, const Weights* weights, const Py_ssize_t* order, Py_ssize_t turn,
    const Block* block, Py_ssize_t* rows, const Dropout* dropout,
) noexcept nogil:
    """Gather the examples from this turn of the order on, noting their `rows`, and take them forward."""
    cdef Py_ssize_t[BLOCK_ROWS] positions
    cdef Py_ssize_t s
    for s in range(block.count):
        positions[s] = turn + s if order == NULL else order[turn + s]
    pad_rows(positions, block.count)
    for s in range(round_up(block.count, PANEL)):
        rows[s] = row_at(examples, positions[s])
    for s in range(groups(block.count, PANEL)):
        gather_targets(layout, examples, positions + s * PANEL, block, s)
    gather(layout, &examples.inputs, rows, block)
    forward(layout, weights, &examples.inputs.source, rows, block, dropout, turn)


cdef void block_loss_and_delta(
    const Layout* layout, const Loss* loss, const Block* block, double* losses
) noexcept nogil:
    """Seed the output layer's δ, and store each strip's total loss."""
    cdef Py_ssize_t strip, v, live
    cdef const real* own
    cdef Outputs out
    cdef double total
    for strip in range(groups(block.count, PANEL)):
        live, total = live_samples(block, strip), 0
        for v in range(groups(live, LANES)):
            own = own_at(layout, block, strip, v * LANES)
            out = outputs_at(layout, block, strip, v)
            total += lane_sum(
                loss_and_delta(loss, out, own + layout.targets, load(own + layout.weight)), live - v * LANES
            )
        losses[strip] = total


cdef inline double row_loss_and_delta(
    const Layout* layout, const ExampleSet* examples, Py_ssize_t position, const Block* block
) noexcept nogil:
    """Return a single row's loss, and leave its output δ along the lanes with zeros after it."""
    cdef real* t = block.own + layout.targets
    cdef real* along_lanes = block.own + layout.along_lanes
    cdef Py_ssize_t k, v, outputs = layout.top.fan_out
    cdef Outputs out = outputs_at(layout, block, 0, 0)
    cdef vec loss, delta, weight = splat(1 if examples.weights == NULL else examples.weights[position])
    if examples.classes == NULL:
        read_row(&examples.targets, position, along_lanes)
        for k in range(outputs):
            store(t + k * PANEL, splat(along_lanes[k]))
    else:
        class_targets(examples, splat(<real>examples.classes[position]), t, outputs)
    loss = loss_and_delta(&examples.loss, out, t, weight)
    for v in range(groups(outputs, LANES)):  # in registers: a vector's load would wait long for single numbers' stores
        delta = splat(0)
        for k in range(v * LANES, min(outputs, (v + 1) * LANES)):
            delta = if_equal(lane_numbers(), splat(k - v * LANES), load(out.delta + k * PANEL), delta)
        store(along_lanes + v * LANES, delta)
    store(along_lanes + round_up(outputs, LANES), splat(0))
    return lane_sum(loss, 1)
