# The weight update:  Δw = η δ y, plain, with momentum, or as Adam scales it.
#
# `descent` is Σ δ y over a batch: minus the gradient of its total error.

from libc.math cimport sqrt


cdef enum Method:
    PLAIN, MOMENTUM, NESTEROV, ADAM

METHODS = ("plain", "momentum", "nesterov", "adam")

cdef struct UpdateRule:
    Method method
    double beta1  # or the momentum
    double beta2, epsilon
    double penalty  # λ of ½ λ ‖W‖²
    double decay  # λ of w ← w - η λ w
    bint by_weight  # divide a batch's sums, penalty included, by its total weight instead of its rows
    bint raw_epsilon  # add ε to √v before v's bias is corrected

cdef struct Step:
    Method method
    real share  # turns the batch's sum into its mean
    real rate, penalty, keep, beta1, rest1, beta2, rest2, epsilon

cdef struct OptimizerState:
    real* weights
    real* first  # Δw of the step before, or Adam's mean descent
    real* second  # Adam's mean squared descent


cdef inline double integer_power(double base, int64_t exponent) noexcept nogil:
    cdef double result = 1
    cdef double[2] factors = [1, base]
    while exponent > 0:
        factors[1] = base
        result *= factors[exponent & 1]  # a branch would be mispredicted
        base *= base
        exponent >>= 1
    return result


cdef inline void set_step_constants(
    Step* step, const UpdateRule* rule, double rate, double divisor, int64_t number
) noexcept nogil:
    """The constants of step `number`, counted from 1."""
    cdef double correction
    step.method, step.share = rule.method, <real>(1 / divisor)
    step.rate, step.keep, step.beta1 = <real>rate, <real>(1 - rate * rule.decay), <real>rule.beta1
    step.penalty = <real>(rule.penalty / divisor if rule.by_weight else rule.penalty)
    if rule.method == ADAM:
        correction = sqrt(1 - integer_power(rule.beta2, number))
        step.rate = <real>(rate * correction / (1 - integer_power(rule.beta1, number)))
        step.epsilon = <real>max(rule.epsilon * (1 if rule.raw_epsilon else correction), 1e-37)
        step.rest1, step.beta2, step.rest2 = <real>(1 - rule.beta1), <real>rule.beta2, <real>(1 - rule.beta2)


cdef inline void move(
    Method method, bint decays, const Step* step, const OptimizerState* state, Py_ssize_t at, vec descent
) noexcept nogil:
    """Update one vector of weights, given their mean descent."""
    cdef vec w = load(state.weights + at), rate = splat(step.rate), first, second
    if decays:
        descent = fma(splat(-step.penalty), w, descent)
        w = mul(w, splat(step.keep))
    if method == PLAIN:
        w = fma(rate, descent, w)
    elif method == ADAM:
        first = fma(splat(step.beta1), load(state.first + at), mul(splat(step.rest1), descent))
        second = fma(splat(step.beta2), load(state.second + at), mul(mul(splat(step.rest2), descent), descent))
        store(state.first + at, first)
        store(state.second + at, second)
        w = fma(rate, div(first, add(root(second), splat(step.epsilon))), w)
    else:
        descent = mul(rate, descent)
        first = fma(splat(step.beta1), load(state.first + at), descent)
        store(state.first + at, first)
        w = add(w, fma(splat(step.beta1), first, descent) if method == NESTEROV else first)
    store(state.weights + at, w)


cdef inline void move_rows(
    Method method, bint decays, Step step, OptimizerState state, Py_ssize_t at, Py_ssize_t first, Py_ssize_t end,
    int vectors, const real* descent, const real* y,
) noexcept nogil:
    cdef vec[VECTORS] delta
    cdef Py_ssize_t i
    cdef int v
    if y != NULL:
        for v in range(vectors):
            delta[v] = mul(splat(step.share), load(descent + v * LANES))
    for i in range(first, end):
        for v in range(vectors):
            move(
                method, decays, &step, &state, at + i * PANEL + v * LANES,
                mul(splat(step.share), load(descent + i * PANEL + v * LANES)) if y == NULL
                else mul(splat(y[i]), delta[v]),
            )


cdef inline void move_panel(
    Method method, const Step* step, const OptimizerState* state, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t decaying,
    int vectors, const real* descent, const real* y,
) noexcept nogil:
    if step.penalty == 0 and step.keep == 1:
        decaying = 0
    if decaying:
        move_rows(method, True, step[0], state[0], at, 0, decaying, vectors, descent, y)
    move_rows(method, False, step[0], state[0], at, decaying, rows, vectors, descent, y)


cdef inline void move_by_method(
    const Step* step, const OptimizerState* state, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t decaying, int vectors,
    const real* descent, const real* y,
) noexcept nogil:
    if step.method == PLAIN:
        move_panel(PLAIN, step, state, at, rows, decaying, vectors, descent, y)
    elif step.method == ADAM:
        move_panel(ADAM, step, state, at, rows, decaying, vectors, descent, y)
    elif step.method == MOMENTUM:
        move_panel(MOMENTUM, step, state, at, rows, decaying, vectors, descent, y)
    else:
        move_panel(NESTEROV, step, state, at, rows, decaying, vectors, descent, y)


cdef inline void update(
    const Step* step, const OptimizerState* state, const Layer* layer, Py_ssize_t panel, Py_ssize_t first,
    Py_ssize_t rows, const real* descent, const real* y,
) noexcept nogil:
    """Move some rows of one panel of weights. Given `y`, `descent` is a single sample's δ, and row i's is y[i] δ."""
    cdef Py_ssize_t at = layer.at + panel * layer.panel_stride + first * PANEL
    cdef Py_ssize_t decaying = min(rows, layer.fan_in - first)  # biases are spared
    if live_vectors(layer.fan_out - panel * PANEL) == VECTORS:
        move_by_method(step, state, at, rows, decaying, VECTORS, descent, y)
    else:
        move_by_method(step, state, at, rows, decaying, VECTORS // 2, descent, y)
