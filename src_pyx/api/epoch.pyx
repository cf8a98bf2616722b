# Mini-batch training, which takes many steps with no Python in between.

from libc.math cimport isfinite


cdef struct Epoch:
    Batch* batch
    UpdateRule rule
    Py_ssize_t batch_size
    Layout row_layout  # for per-sample steps
    Block* row  # NULL unless steps are per sample
    const double* rates  # one for each step of this call
    Py_ssize_t rate_count
    Py_ssize_t turn  # examples met in this epoch
    int64_t steps  # taken in all epochs
    double loss, squares  # sums over the examples met
    bint has_stale_pairs  # the weights have been written since they were rounded


cdef inline double forward_example(Epoch* epoch, Py_ssize_t position, const Dropout* dropout) noexcept nogil:
    """Returns its loss, and leaves its signals in the row's block."""
    cdef const ExampleSet* examples = &epoch.batch.examples
    cdef Py_ssize_t row = row_at(examples, position)
    gather_row(&epoch.row_layout, &examples.inputs, row, epoch.row)
    forward_row(&epoch.row_layout, &epoch.batch.weights, &examples.inputs.source, row, epoch.row, dropout, epoch.turn)
    return row_loss_and_delta(&epoch.row_layout, examples, position, epoch.row)


cdef inline double step_on_row(Epoch* epoch, const Step* step, double* squares) noexcept nogil:
    """The textbook's per-sample step. Returns the sample's loss, and adds the table's Σ w² to `squares`."""
    cdef Batch* batch = epoch.batch
    cdef const Layout* layout = &epoch.row_layout
    cdef const Block* block = epoch.row
    cdef const OptimizerState* state = &batch.target.state
    cdef const Layer* layer
    cdef const Source* source = &batch.examples.inputs.source
    cdef real* delta = block.own + layout.along_lanes
    cdef Signals signals
    cdef Py_ssize_t h, panel, position, row, piece
    cdef double loss

    if batch.order.drawn < min(epoch.turn + 8, batch.order.count):
        draw(&batch.order, epoch.turn + 256)
    if epoch.turn + 4 < batch.order.count:
        prefetch_example(&batch.examples, batch.order.positions[epoch.turn + 4])
    position = batch.order.positions[epoch.turn]
    row, loss = row_at(&batch.examples, position), forward_example(epoch, position, &batch.dropout)
    for h in range(layout.depth - 1, -1, -1):
        layer = layout.layers + h
        if h:  # δ goes down through the weights as they were before this step
            propagate_row_delta(layer, state.weights, delta, block.own + layout.layers[h - 1].delta)
        for panel in range(groups(layer.fan_out, PANEL)):
            update(step, state, layer, panel, 0, layer.rows, delta + panel * PANEL, block.y + layer.below)
        if h:
            delta = block.own + layout.layers[h - 1].delta
    for piece in range(batch.table_piece_count):
        signals = Signals(block.y, delta, PANEL, &row, 1)
        squares[0] += table_gradient(
            layout, &batch.weights, source, batch.table_pieces + piece, &signals, &batch.target, &batch.table,
            batch.tiles[0],
        )
    return loss


cdef double batch_weight(Epoch* epoch, Py_ssize_t size) noexcept nogil:
    cdef Batch* batch = epoch.batch
    cdef double total = 0
    cdef Py_ssize_t turn
    draw(&batch.order, epoch.turn + size)
    for turn in range(epoch.turn, epoch.turn + size):
        total += batch.examples.weights[batch.order.positions[turn]]
    return total


cdef int take_steps(void* job, Team* team) except -1 nogil:
    cdef Epoch* epoch = <Epoch*>job
    cdef Batch* batch = epoch.batch
    cdef Py_ssize_t k, piece, size
    cdef double divisor, loss, squares
    cdef real scale
    cdef bint ends
    if epoch.has_stale_pairs:
        run_phase(team, round_piece, batch, batch.piece_count)
        epoch.has_stale_pairs = False
    for k in range(epoch.rate_count):
        size = min(epoch.batch_size, batch.examples.count - epoch.turn)
        if size == 0 or not isfinite(epoch.loss):
            break
        divisor = batch_weight(epoch, size) if epoch.rule.by_weight and batch.examples.weights != NULL else size
        if divisor > 0:
            set_step_constants(&batch.target.step, &epoch.rule, epoch.rates[k], divisor, epoch.steps + 1)
            ends = epoch.turn + size == batch.examples.count
            scale, squares = set_table_step(&batch.table, &batch.target.step, batch.weights.scale, ends), 0
            if epoch.row != NULL:
                if batch.target.squares != NULL:
                    squares = squared_weights(&batch.layout, batch.target.state.weights)
                loss = step_on_row(epoch, &batch.target.step, &squares)
            else:
                run_batch(batch, team, epoch.turn, size, True, &loss)
                for piece in range(all_pieces(batch) if batch.target.squares != NULL else 0):
                    squares += batch.target.squares[piece]
            batch.weights.scale = scale
            epoch.steps += 1
            epoch.loss += loss * (size / divisor)
            epoch.squares += squares * (size / divisor)
        epoch.turn += size
    return 0


cdef double squared_weights(const Layout* layout, const real* weights) noexcept nogil:
    cdef const Layer* layer
    cdef double total = 0
    cdef Py_ssize_t h, panel
    for h in range(layout.depth):
        layer = layout.layers + h
        for panel in range(groups(layer.fan_out, PANEL)):
            total += sum_of_squares(weights + layer.at + panel * layer.panel_stride, layer.fan_in)
    return total


@cython.final
cdef class Trainer:
    """Trains one network by mini-batches. It holds the weights, the optimizer's state and a place in an epoch."""

    cdef Arena arena
    cdef Examples examples
    cdef Epoch epoch
    cdef real* arrays[3]
    cdef uint64_t seed
    cdef int threads
    cdef bint busy
    cdef int array_count  # the weights, and the optimizer's moments
    cdef readonly double step_work

    def __cinit__(
        self, Examples examples not None, Py_ssize_t batch_size, int threads, method, *, double beta1=0, double beta2=0,
        double epsilon=0, double penalty=0, double decay=0, double dropout=0, uint64_t seed=0, Py_ssize_t run=0,
        Py_ssize_t window=0, bint by_weight=False, bint raw_epsilon=False, bint lazy=False, bint bfloat16=False,
    ):
        cdef Epoch* epoch = &self.epoch
        cdef Py_ssize_t i, count = examples.set.count
        if batch_size < 1 or not 1 <= threads <= MOST_THREADS or not 0 <= dropout < 1:
            raise ValueError("batch_size, threads or dropout is out of range")
        if lazy and (penalty or method != "adam"):
            raise ValueError("lazy steps are for Adam without a penalty")
        if bfloat16 and BFLOAT16 is None:
            raise ValueError("these kernels have no bfloat16 products on this processor")
        self.arena, self.examples, self.threads, self.seed = Arena(), examples, threads, seed
        epoch.batch_size = min(batch_size, count)
        epoch.rule = UpdateRule(
            <Method><int>METHODS.index(method), beta1, beta2, epsilon, penalty, decay, by_weight, raw_epsilon
        )
        cdef Batch* batch = new_batch(self.arena, examples, epoch.batch_size, bfloat16, dropout > 0)
        allocate_scratch(self.arena, batch, threads)
        epoch.batch, epoch.turn = batch, count
        batch.dropout.threshold, batch.dropout.gain = <uint32_t>(dropout * 2.0 ** 32), <real>(1 / (1 - dropout))
        batch.order.count = count
        batch.order.run, batch.order.window = run if 0 < run < count else count, window if 0 < window < count else count
        batch.order.positions = <Py_ssize_t*>self.arena.zeros(count, sizeof(Py_ssize_t))
        batch.order.runs = <Py_ssize_t*>self.arena.zeros(groups(count, batch.order.run), sizeof(Py_ssize_t))

        self.array_count = 1 if epoch.rule.method == PLAIN else 3 if epoch.rule.method == ADAM else 2
        cdef Py_ssize_t table = table_size(&batch.layout)
        for i in range(self.array_count):  # each has the packed layers, then the table; the weights, their pairs
            self.arrays[i] = self.arena.reals(batch.layout.packed + table + (0 if i else batch.layout.pairs))
        batch.weights = Weights(self.arrays[0], self.arrays[0] + batch.layout.packed, NULL, 1)
        batch.target.state = OptimizerState(self.arrays[0], self.arrays[1], self.arrays[2])
        if epoch.batch_size > batch.capacity:
            batch.target.totals = <double*>self.arena.zeros(batch.layout.packed, sizeof(double))
        if by_weight and penalty:
            batch.target.squares = <double*>self.arena.zeros(all_pieces(batch), sizeof(double))
        if epoch.batch_size == 1:
            epoch.row_layout = examples.lay_out(self.arena, LEARN, True)
            epoch.row = new_blocks(self.arena, &epoch.row_layout, 1, True)
            batch.target.is_first = batch.target.is_last = True
        if table:  # a plain step without decay leaves the untouched rows as they are anyway
            self.prepare_table(lazy or (epoch.rule.method == PLAIN and penalty == 0 and decay == 0))
        self.step_work = step_work(batch, epoch.batch_size)

    cdef int prepare_table(self, bint lazy) except -1:
        cdef Batch* batch = self.epoch.batch
        cdef Layout* layout = &batch.layout
        cdef Py_ssize_t i, moved = layout.inputs - layout.layers.fan_in, size = self.epoch.batch_size
        layout.table_stride = self.epoch.row_layout.table_stride = layout.pitch
        batch.table.lazy = lazy
        batch.table.touched = <Py_ssize_t*>self.arena.zeros(layout.inputs, sizeof(Py_ssize_t))
        batch.table.slots = <Py_ssize_t*>self.arena.zeros(layout.inputs, sizeof(Py_ssize_t))
        if size > 1:
            batch.weights.sums = self.arena.reals(layout.lookup.sum_rows * layout.pitch)
        for i in range(batch.table_piece_count if size > batch.capacity else 0):
            batch.table_pieces[i].descent = self.arena.reals(descent_size(layout, batch.table_pieces + i))
        if lazy:
            moved = min(moved, layout.lookup.sum_rows + size * entries_per_sample(layout))
        batch.update_work += 20.0 * moved * layout.pitch / LANES
        return 0

    cdef int require_idle(self) except -1:
        if self.busy:
            raise RuntimeError("this trainer is in use")
        return 0

    cdef int transfer(self, int which, compact, bint packing, real scale) except -1:
        cdef const Layout* layout = &self.epoch.batch.layout
        if not 0 <= which < self.array_count:
            raise IndexError(which)
        cdef real* data = <real*>data_of(compact, REAL, layout.parameters)
        if layout.lookup != NULL:
            transfer_table(layout, data, self.arrays[which] + layout.packed, packing, scale)
        return transfer_weights(layout, data, self.arrays[which], packing, self.threads)

    def write(self, int which, values, double pending_decay=1):
        """Set the weights (0) or a moment (1, 2) from a compact array."""
        cdef Batch* batch = self.epoch.batch
        if pending_decay != 1 and not (batch.table.lazy and 0 < pending_decay < 1):
            raise ValueError("this trainer cannot have such decay pending")
        self.transfer(which, values, True, 1)
        if which == 0:
            batch.weights.scale, self.epoch.has_stale_pairs = <real>pending_decay, batch.layout.pairs != 0
            sum_all_bins(&batch.layout, &batch.weights)

    def read(self, int which, bint settled=True):
        """A compact copy. Unless `settled`, weights lack their `pending_decay`, so `write` restores them exactly."""
        values = new_reals(self.epoch.batch.layout.parameters)
        self.transfer(which, values, False, self.epoch.batch.weights.scale if which == 0 and settled else 1)
        return values

    @property
    def pending_decay(self):
        """The factor that lazy steps still owe to the one-hot and sparse rows; 1 at an epoch's end."""
        return self.epoch.batch.weights.scale

    def begin(self, uint64_t number, bint shuffle, order=None):
        """Start this epoch, in the examples' own order, a shuffled one or the one given."""
        cdef Batch* batch = self.epoch.batch
        cdef Py_ssize_t count = batch.order.count
        cdef Arena checked = Arena()
        self.require_idle()
        shuffle_runs(&batch.order, random_bits(self.seed, 2 * number), shuffle and order is None)
        if order is not None:
            memcpy(batch.order.positions, checked.indices(order, count, count), count * sizeof(Py_ssize_t))
        batch.dropout.key = random_bits(self.seed, 2 * number + 1)
        self.epoch.turn, self.epoch.loss, self.epoch.squares = 0, 0, 0

    @property
    def place(self):
        """Examples met in this epoch, steps taken in all, and the sum of the losses met."""
        return self.epoch.turn, self.epoch.steps, self.epoch.loss

    @place.setter
    def place(self, place):
        cdef Py_ssize_t turn
        cdef int64_t steps
        cdef double loss
        turn, steps, loss = place
        self.require_idle()
        if not 0 <= turn <= self.epoch.batch.order.count or not 0 <= steps < 1LL << 62:
            raise ValueError("this place is not in an epoch")
        self.epoch.turn, self.epoch.steps, self.epoch.loss = turn, steps, loss

    @property
    def squares(self):
        """With `by_weight` and a penalty: the sum over this epoch's batches of rows ‖W‖² / weight."""
        return self.epoch.squares

    def row_loss(self):
        """The loss of a trainer's only example, with no dropout and no step."""
        self.require_idle()
        if self.examples.set.count != 1:
            raise ValueError("this trainer has several examples")
        return forward_example(&self.epoch, 0, NULL)

    def advance(self, rates, int threads):
        """Take a step at each rate, until the epoch ends or its loss is no longer finite."""
        cdef Epoch* epoch = &self.epoch
        cdef Py_ssize_t count = len(rates)
        cdef double round_work = step_work(epoch.batch, min(epoch.batch_size, epoch.batch.capacity))
        threads = 1 if epoch.row != NULL else min(threads, self.threads)
        threads = helpful_threads(threads, round_work / 2, count * self.step_work)
        self.require_idle()
        epoch.rates, epoch.rate_count = <const double*>data_of(rates, cnp.NPY_FLOAT64, count), count
        self.busy = True
        try:
            run_team(take_steps, epoch, threads)
        finally:
            self.busy = False
