# Prediction: the mean output of one or more networks of the same shape, in the user's units.

from libc.float cimport DBL_MAX, FLT_MAX


cdef enum:
    FEW_ROWS = 3  # so few are quicker one at a time
    ROWS_WORTH_PACKING = 256
    ROWS_WORTH_SUMS = 12  # with runs, packing also stores the bins' sums and lets the other inputs use tiles
    WORK_WORTH_THE_GIL = 50_000
    STACK_REALS = 4096
    SWEPT_BYTES = 300_000  # of weights that are looked up in one sweep over the rows, so that they stay in the cache

cdef struct Ensemble:
    Py_ssize_t members
    Weights* weights  # for each member
    const double* centre  # output = centre + spread o
    const double* spread

cdef struct Query:  # one call for predictions
    Sweep sweep
    Ensemble ensemble
    Py_ssize_t first_member, end_member  # those of this sweep
    Inputs inputs
    const real* limits
    double* out
    int64_t unusable  # set once a row holds NaN, infinity or too large a number


cdef inline bint gather_checked(Query* query, const Block* block, Py_ssize_t first, Py_ssize_t* rows) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(block.count):
        rows[s] = first + s
    pad_rows(rows, block.count)
    gather(&query.sweep.layout, &query.inputs, rows, block)
    if block_is_usable(&query.sweep.layout, &query.inputs, query.limits, rows, block):
        return True
    atomic_write(&query.unusable, 1)
    return False


cdef inline void add_outputs(
    const Ensemble* ensemble, Py_ssize_t member, const real* o, Py_ssize_t outputs, Py_ssize_t samples, double* out
) noexcept nogil:
    """Add a member's strip of outputs to the row-major result; the last one turns the sums into the user's units."""
    cdef Py_ssize_t s, k
    cdef double centre, spread
    for k in range(outputs):
        centre, spread = 0, 1
        if member == ensemble.members - 1:
            centre, spread = ensemble.centre[k], ensemble.spread[k] / ensemble.members
        if member:
            for s in range(samples):
                out[s * outputs + k] = centre + spread * (out[s * outputs + k] + o[k * PANEL + s])
        elif outputs == 1:  # apart, so that it is vectorised
            for s in range(samples):
                out[s] = centre + spread * o[s]
        elif centre == 0 and spread == 1:
            for s in range(samples):
                out[s * outputs + k] = o[k * PANEL + s]
        else:
            for s in range(samples):
                out[s * outputs + k] = centre + spread * o[k * PANEL + s]


cdef void visit_for_outputs(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    cdef Query* query = <Query*>job
    cdef const Layout* layout = &query.sweep.layout
    cdef Py_ssize_t[BLOCK_ROWS] rows
    cdef const real* o
    cdef double* out
    cdef Py_ssize_t member, strip, outputs = layout.top.fan_out
    if not gather_checked(query, block, first, rows):
        return
    for member in range(query.first_member, query.end_member):
        forward(layout, query.ensemble.weights + member, &query.inputs.source, rows, block, NULL, 0)
        for strip in range(groups(block.count, PANEL)):
            o, out = y_at(layout, block, strip, layout.top.above), query.out + (first + strip * PANEL) * outputs
            if live_samples(block, strip) == PANEL:
                add_outputs(&query.ensemble, member, o, outputs, PANEL, out)
            else:
                add_outputs(&query.ensemble, member, o, outputs, live_samples(block, strip), out)


cdef void visit_for_hidden(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    """Write the first member's y, as a row-major matrix for each hidden layer."""
    cdef Query* query = <Query*>job
    cdef const Layout* layout = &query.sweep.layout
    cdef const Layer* layer
    cdef real* matrix = <real*>query.out
    cdef Py_ssize_t[BLOCK_ROWS] rows
    cdef Py_ssize_t h, strip
    if not gather_checked(query, block, first, rows):
        return
    forward(layout, query.ensemble.weights, &query.inputs.source, rows, block, NULL, 0)
    for h in range(layout.depth - 1):
        layer = layout.layers + h
        for strip in range(groups(block.count, PANEL)):
            copy_units(
                matrix + (first + strip * PANEL) * layer.fan_out, y_at(layout, block, strip, layer.above),
                layer.fan_out, live_samples(block, strip),
            )
        matrix += query.sweep.rows * layer.fan_out


cdef void visit_for_slopes(void* job, Block* block, Py_ssize_t first) noexcept nogil:
    """Add up ∂ output / ∂ column: δ passed down to the inputs, then through the features and the scaling."""
    cdef Query* query = <Query*>job
    cdef const Layout* layout = &query.sweep.layout
    cdef const Features* features = &query.inputs.features
    cdef const Scaling* scaling = &query.inputs.source.scaling
    cdef const Weights* weights
    cdef const real* delta
    cdef double* out
    cdef double factor
    cdef Py_ssize_t[BLOCK_ROWS] rows
    cdef Py_ssize_t member, k, strip, i, s, column, row_size = layout.top.fan_out * scaling.columns
    cdef Py_ssize_t input_slope = layout.input_slope if features.count else -1
    if not gather_checked(query, block, first, rows):
        return
    for member in range(query.first_member, query.end_member):
        weights = query.ensemble.weights + member
        forward(layout, weights, &query.inputs.source, rows, block, NULL, 0)
        for k in range(layout.top.fan_out):
            seed_output(layout, block, k)
            backward(layout, weights.layers, block)
            propagate_delta(layout, layout.layers, weights.layers, block, layout.input_delta, input_slope)
            for strip in range(groups(block.count, PANEL)):
                delta = own_at(layout, block, strip, layout.input_delta)
                out = query.out + (first + strip * PANEL) * row_size + k * scaling.columns
                for i in range(layout.layers.fan_in):
                    column = features.items[i].column if features.count else i
                    factor = scaling.factor[column] * query.ensemble.spread[k] / query.ensemble.members
                    for s in range(live_samples(block, strip)):
                        out[s * row_size + column] += factor * delta[i * PANEL + s]


cdef bint predict_rows(
    const Layout* layout, const Ensemble* ensemble, const Inputs* inputs, const real* limits, real* scratch, double* out
) noexcept nogil:
    """One row at a time; false if one is unusable."""
    cdef Block block = Block(scratch, scratch + layout.y_stride, NULL, 1)
    cdef Py_ssize_t row, member, outputs = layout.top.fan_out
    cdef uint64_t caller_mode = get_float_mode()
    cdef bint usable = True
    set_float_mode(FLUSH_DENORMALS)
    for row in range(inputs.source.rows):
        gather_row(layout, inputs, row, &block)
        usable &= row_is_usable(layout, inputs, limits, &block)
        for member in range(ensemble.members):
            forward_row(layout, ensemble.weights + member, &inputs.source, row, &block, NULL, 0)
            add_outputs(ensemble, member, block.y + layout.top.above, outputs, 1, out + row * outputs)
    set_float_mode(caller_mode)
    return usable


@cython.final
cdef class Predictor:
    """Computes an ensemble's outputs, hidden signals and Jacobian.

    It reads the weights where they lie, so it follows later edits. It keeps no scratch, so threads may share it.
    Its methods return None if an input is infinite, too large, or missing in a column that is not imputed.
    """

    cdef Arena arena
    cdef Layers layers
    cdef Encoder encoder
    cdef Ensemble ensemble
    cdef Layout row_layout
    cdef real* widest  # limits
    cdef const real* limits
    cdef object count_threads

    def __cinit__(self, Layers layers not None, weights, Encoder encoder not None, centre, spread, count_threads):
        """Each array of `weights` has SLACK spare items at its end. `count_threads()` is asked before each long job."""
        cdef Py_ssize_t member, c, columns = encoder.scaling.columns
        cdef real largest = sqrt(DBL_MAX if sizeof(real) == 8 else FLT_MAX)  # more could overflow in the first sum
        cdef real* compact
        self.arena, self.layers, self.encoder, self.count_threads = Arena(), layers, encoder, count_threads
        encoder.check_fits(layers)
        cdef const Lookup* lookup = encoder.lookup_for(NULL)
        self.row_layout = layers.lay_out(self.arena, PREDICT, encoder.scaling.columns, False, True, lookup)
        weights = tuple(weights)
        self.ensemble.members = len(weights)
        if not self.ensemble.members:
            raise ValueError("expected at least one network")
        self.ensemble.weights = <Weights*>self.arena.zeros(self.ensemble.members, sizeof(Weights))
        for member in range(self.ensemble.members):
            compact = <real*>self.arena.hold(weights[member], REAL, layers.parameters + SLACK)
            self.ensemble.weights[member] = Weights(compact, compact, NULL, 1)
        self.ensemble.centre = <double*>self.arena.hold(centre, cnp.NPY_FLOAT64, self.row_layout.top.fan_out)
        self.ensemble.spread = <double*>self.arena.hold(spread, cnp.NPY_FLOAT64, self.row_layout.top.fan_out)
        self.limits = self.widest = self.arena.reals(2 * columns)
        for c in range(columns):
            self.widest[c], self.widest[columns + c] = -largest, largest

    def set_limits(self, limits):
        """For `outputs_within_limits`: each scaled column's lowest value, and then each one's highest."""
        self.limits = <const real*>self.arena.hold(limits, REAL, 2 * self.encoder.scaling.columns)

    cdef few_outputs(self, const Inputs* inputs, const real* limits):
        cdef real[STACK_REALS + LINE] stack
        cdef const Layout* layout = &self.row_layout
        cdef real* scratch = <real*>aligned(stack, LINE)
        cdef Arena arena
        cdef bint usable
        cdef cnp.npy_intp[2] shape = [inputs.source.rows, layout.top.fan_out]
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False)
        cdef double* values = <double*>cnp.PyArray_DATA(out)
        if layout.y_stride + layout.own_stride > STACK_REALS:
            arena = Arena()
            scratch = arena.reals(layout.y_stride + layout.own_stride)
        if layout.work * self.ensemble.members < WORK_WORTH_THE_GIL:
            usable = predict_rows(layout, &self.ensemble, inputs, limits, scratch, values)
        else:
            with nogil:
                usable = predict_rows(layout, &self.ensemble, inputs, limits, scratch, values)
        return out if usable else None

    cdef Query* new_query(self, Arena arena, X) except NULL:
        cdef Query* query = <Query*>arena.zeros(1, sizeof(Query))
        query.inputs = Inputs(open_source(arena, X, &self.encoder.scaling), self.encoder.features)
        query.ensemble, query.sweep.job, query.sweep.rows = self.ensemble, query, query.inputs.source.rows
        query.limits = self.widest
        return query

    cdef run(self, Arena arena, Query* query, Purpose purpose, bint packed, cnp.ndarray out):
        cdef Layout* layout = &query.sweep.layout
        cdef const Lookup* lookup = NULL if purpose == INSPECT else self.encoder.lookup_for(&query.inputs.source)
        cdef Py_ssize_t member, members = self.ensemble.members, together = members
        cdef real* compact
        cdef Arena scratch
        layout[0] = self.layers.lay_out(arena, purpose, self.encoder.scaling.columns, packed, False, lookup)
        if lookup != NULL and packed:
            together = min(members, 1 + SWEPT_BYTES // (layout.parameters * <Py_ssize_t>sizeof(real)))
        query.sweep.work, query.out = layout.work * together, <double*>cnp.PyArray_DATA(out)
        if purpose == INSPECT:
            query.sweep.work *= 1 + layout.top.fan_out
        cdef int threads = self.count_threads() if query.sweep.rows * query.sweep.work > WORK_WORTH_A_THREAD else 1
        if packed:
            query.ensemble.weights = <Weights*>arena.zeros(members, sizeof(Weights))
        while query.end_member < members and not query.unusable:
            scratch = Arena()
            query.first_member, query.end_member = query.end_member, min(members, query.end_member + together)
            for member in range(query.first_member, query.end_member if packed else 0):
                compact = self.ensemble.weights[member].table
                query.ensemble.weights[member] = pack_weights(scratch, layout, compact, threads)
            run_sweep(&query.sweep, scratch, threads)
        return None if query.unusable else out

    def outputs(self, X):
        """A float64 matrix. Also None for an array that is not a readable matrix or row of the right width."""
        return self.limited_outputs(X, self.widest)

    def outputs_within_limits(self, X):
        """Also None for an array with a value beyond the limits."""
        return self.limited_outputs(X, self.limits if cnp.PyArray_Check(X) else self.widest)

    cdef limited_outputs(self, X, const real* limits):
        cdef Inputs inputs
        if cnp.PyArray_Check(X):
            if not open_dense(&inputs.source, <cnp.ndarray>X, &self.encoder.scaling):
                return None
            if inputs.source.rows <= FEW_ROWS:
                inputs.features = self.encoder.features
                return self.few_outputs(&inputs, limits)
        cdef Arena arena = Arena()
        cdef Query* query = self.new_query(arena, X)
        cdef bint packed = query.sweep.rows >= ROWS_WORTH_PACKING and self.layers.parameters * sizeof(real) > SLAB_BYTES
        if self.row_layout.lookup != NULL:
            packed = query.sweep.rows >= ROWS_WORTH_SUMS
        query.sweep.visit, query.limits = visit_for_outputs, limits
        out = new_array((query.sweep.rows, self.row_layout.top.fan_out), cnp.NPY_FLOAT64, False)
        return self.run(arena, query, PREDICT, packed, out)

    def hidden(self, X):
        """The first network's hidden layers, one matrix after another in a flat array."""
        cdef Arena arena = Arena()
        cdef Query* query = self.new_query(arena, X)
        units = sum(self.layers.sizes[1:self.row_layout.depth])
        query.sweep.visit = visit_for_hidden
        return self.run(arena, query, LEARN, False, new_array((units * query.sweep.rows,), REAL, False))

    def jacobian(self, X):
        cdef Arena arena = Arena()
        cdef Query* query = self.new_query(arena, X)
        shape = query.sweep.rows, self.row_layout.top.fan_out, self.encoder.scaling.columns
        query.sweep.visit = visit_for_slopes
        return self.run(arena, query, INSPECT, True, new_array(shape, cnp.NPY_FLOAT64, True))


def is_within(X, limits):
    """Whether X is a float64 array that lies within each column's lowest and highest value, the rows of `limits`."""
    cdef Scaling scaling = Scaling(len(limits[0]), NULL, NULL, False, False)
    cdef const double* low = <const double*>data_of(limits, cnp.NPY_FLOAT64, 2 * scaling.columns)
    cdef Source source
    cdef Py_ssize_t row, c
    cdef double x
    if not (cnp.PyArray_Check(X) and open_dense(&source, <cnp.ndarray>X, &scaling)) or source.element != FLOAT64:
        return False
    for row in range(source.rows):
        for c in range(scaling.columns):
            x = (<const double*>(source.data + row * source.row_stride + c * source.column_stride))[0]
            if x < low[c] or low[scaling.columns + c] < x:
                return False
    return True


WEIGHT_SLACK = SLACK
