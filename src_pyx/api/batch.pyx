# A batch's gradient, in rounds of two phases: blocks of samples go forward and back; pieces of weights add them up.
#
# Between the phases, data passes from core to core. In a small network each block's sums are less to pass than its
# signals, so the block makes them itself, and the pieces only add those.

cdef struct Batch:
    Layout layout
    ExampleSet examples
    Dropout dropout
    Block* blocks  # for each thread
    real** tiles  # for each thread
    Signals* own_signals  # for each thread, if there are block sums
    real* block_sums  # NULL if the pieces read the whole round's signals instead
    Piece* pieces
    TablePiece* table_pieces
    Py_ssize_t piece_count, table_piece_count, capacity
    double* losses  # for each strip of the round
    double work  # of one row, forward and back
    double update_work
    char[2 * LINE] apart  # what follows changes with every round
    Order order  # positions is NULL for the examples' own order
    Py_ssize_t turn, block_count
    Signals signals
    Weights weights
    GradientTarget target
    TableTarget table


cdef Signals new_signals(Arena arena, const Layout* layout, Py_ssize_t capacity) except *:
    cdef Py_ssize_t h, panels = 0, stride = (capacity + 1) * PANEL, y_size = capacity // PANEL * layout.y_stride
    for h in range(layout.depth):
        panels += groups(layout.layers[h].fan_out, PANEL)
    cdef real* y = arena.reals(y_size + panels * stride)
    return Signals(y, y + y_size, stride, <Py_ssize_t*>arena.zeros(capacity + 2 * LINE, sizeof(Py_ssize_t)), 0)


cdef bint sums_are_smaller(const Layout* layout, Py_ssize_t capacity) noexcept nogil:
    """Whether each block's sums are much less to send to another core than its signals."""
    cdef Py_ssize_t h, units = 0
    for h in range(layout.depth):
        units += layout.layers[h].fan_in + layout.layers[h].fan_out
    if layout.lookup != NULL or capacity < BLOCK_ROWS:
        return False
    return layout.packed < 0.6 * units * min(<Py_ssize_t>BLOCK_ROWS, capacity // 2)


cdef Batch* new_batch(Arena arena, Examples examples, Py_ssize_t size, bint bfloat16, bint drops) except NULL:
    cdef Batch* batch = <Batch*>arena.zeros(1, sizeof(Batch))
    cdef Layout* layout = &batch.layout
    cdef Py_ssize_t h
    batch.layout, batch.examples = examples.lay_out(arena, LEARN, False), examples.set
    for h in range(0 if drops else layout.depth - 1):
        if layout.layers[h].activation == RELU:  # its y tells its slope
            layout.layers[h].slope = -1
    if bfloat16:
        place_pairs(layout, size)
    batch.capacity = round_up(groups(size, groups(size, ROUND_ROWS)), PANEL)
    batch.work, batch.update_work = 3 * layout.work, 20.0 * layout.packed / LANES
    batch.piece_count = cut_pieces(layout, NULL)
    batch.pieces = <Piece*>arena.zeros(batch.piece_count, sizeof(Piece))
    cut_pieces(layout, batch.pieces)
    batch.table_piece_count = cut_table(layout, NULL)
    batch.table_pieces = <TablePiece*>arena.zeros(batch.table_piece_count, sizeof(TablePiece))
    cut_table(layout, batch.table_pieces)
    batch.losses = <double*>arena.zeros(batch.capacity // PANEL, sizeof(double))
    if sums_are_smaller(layout, batch.capacity):
        layout.block_strips = BLOCK_ROWS // PANEL
        batch.block_sums = arena.reals((groups(batch.capacity, BLOCK_ROWS) + 1) * layout.packed)
    else:
        batch.signals = new_signals(arena, layout, batch.capacity)
    return batch


cdef int allocate_scratch(Arena arena, Batch* batch, int threads) except -1:
    cdef const Layout* layout = &batch.layout
    cdef Py_ssize_t thread, i, tile = PIECE_ROWS * PANEL
    if batch.block_sums != NULL:
        batch.own_signals = <Signals*>arena.zeros(threads, sizeof(Signals))
        for thread in range(threads):
            batch.own_signals[thread] = new_signals(arena, layout, BLOCK_ROWS)
    batch.blocks = new_blocks(arena, layout, threads, layout.pairs != 0)
    for i in range(batch.table_piece_count):
        if batch.table.gradient == NULL or batch.table_pieces[i].run.shape == RAMP:
            tile = max(tile, descent_size(layout, batch.table_pieces + i))
    batch.tiles = <real**>arena.zeros(threads, sizeof(real*))
    for thread in range(threads):
        batch.tiles[thread] = arena.reals(tile + 2 * LINE)
    return 0


cdef void propagate_block(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef const Layout* layout = &batch.layout
    cdef const Weights* weights = &batch.weights
    cdef Block block = batch.blocks[thread]
    cdef Signals signals = batch.signals
    cdef Py_ssize_t strips = groups(signals.count, PANEL), strip = strips * task // batch.block_count
    cdef Py_ssize_t s, ahead, first = strip * PANEL, turn = batch.turn + first
    block.count = min(signals.count, strips * (task + 1) // batch.block_count * PANEL) - first
    if batch.block_sums != NULL:
        signals, first = batch.own_signals[thread], 0
        signals.count = block.count
    if not layout.pairs:  # or else y stays in this core's cache, and only its rounded copy is passed on
        block.y = signals.y + first // PANEL * layout.y_stride

    gather_and_forward(
        layout, &batch.examples, weights, batch.order.positions, turn, &block, signals.rows + first, &batch.dropout
    )
    if layout.pairs:
        store_inputs(layout, &block, &signals, first)
    if batch.order.positions != NULL:  # this thread will likely take the same block of the next round
        ahead = turn + batch.signals.count
        for s in range(ahead, min(ahead + block.count, batch.order.drawn)):
            prefetch_example(&batch.examples, batch.order.positions[s])
    block_loss_and_delta(layout, &batch.examples.loss, &block, batch.losses + strip)
    backward(layout, weights.layers, &block)
    store_deltas(layout, &block, &signals, first)
    if batch.block_sums != NULL:
        block_gradient(layout, &signals, batch.block_sums + task * layout.packed)


cdef inline Py_ssize_t all_pieces(const Batch* batch) noexcept nogil:
    return batch.table_piece_count + batch.piece_count


cdef void sum_piece(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef Py_ssize_t piece = task - batch.table_piece_count
    cdef real* tile = batch.tiles[thread]
    cdef double squares
    if piece == batch.piece_count:  # shuffling ahead is one more task, so that no thread waits for it
        draw(&batch.order, batch.turn + 3 * batch.capacity)
        return
    if piece < 0:
        squares = table_gradient(
            &batch.layout, &batch.weights, &batch.examples.inputs.source, batch.table_pieces + task, &batch.signals,
            &batch.target, &batch.table, tile,
        )
    elif batch.block_sums != NULL:
        squares = add_block_gradients(
            batch.pieces + piece, batch.block_sums, batch.block_count, batch.layout.packed, &batch.target, tile
        )
    else:
        squares = dense_gradient(&batch.layout, batch.pieces + piece, &batch.signals, &batch.target, tile)
    if batch.target.squares != NULL:
        batch.target.squares[task] = squares


cdef void round_piece(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef const Piece* piece = batch.pieces + task
    cdef Py_ssize_t panel
    if is_rounded(piece.layer):
        for panel in range(piece.first_panel, piece.end_panel):
            round_weights(piece.layer, batch.weights.layers, panel, piece.first_row, piece.end_row)


cdef inline double step_work(const Batch* batch, Py_ssize_t rows) noexcept nogil:
    return rows * batch.work + batch.update_work


cdef int run_batch(
    Batch* batch, Team* team, Py_ssize_t turn, Py_ssize_t size, bint updates, double* loss
) except -1 nogil:
    """Store the total loss of `size` examples from `turn` on, and update the weights or fill the totals."""
    cdef Py_ssize_t strips, strip, shares, end = turn + size
    batch.turn, loss[0] = turn, 0
    draw(&batch.order, turn + batch.capacity)
    while batch.turn < end:
        if batch.turn > turn:  # never after the update, so that an interrupted step is simply not taken
            check_signals(team, step_work(batch, batch.capacity))
        batch.signals.count = min(batch.capacity, end - batch.turn)
        batch.target.is_first = batch.turn == turn
        batch.target.is_last = updates and batch.turn + batch.signals.count == end
        strips = groups(batch.signals.count, PANEL)
        shares = team.size if batch.block_sums == NULL else 2  # block sums must not depend on the team's size
        batch.block_count = min(strips, round_up(groups(strips, batch.layout.block_strips), shares))
        run_phase(team, propagate_block, batch, batch.block_count)
        run_phase(team, sum_piece, batch, all_pieces(batch) + 1)
        for strip in range(strips):
            loss[0] += batch.losses[strip]
        batch.turn += batch.signals.count
    return 0
