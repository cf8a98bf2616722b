# The error E of the outputs o against the targets t, and the output layer's signal δ = -∂E/∂net.
#
# Each function works on one vector of a strip's samples, and returns their losses.

cdef enum LossKind:
    SQUARED_ERROR, ABSOLUTE_ERROR, HUBER, QUANTILE, CROSS_ENTROPY, POISSON

LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "cross_entropy", "poisson")

cdef struct Loss:
    LossKind kind
    const double* parameters  # for each output: Huber's delta, or the quantile
    double ceiling  # on a cross-entropy term, as if probabilities were clipped

cdef struct Outputs:
    Py_ssize_t count
    int activation
    const real* net
    const real* o
    const real* slope
    real* delta


cdef inline Outputs outputs_at(const Layout* layout, const Block* block, Py_ssize_t strip, Py_ssize_t v) noexcept nogil:
    cdef const Layer* top = layout.top
    cdef real* own = own_at(layout, block, strip, v * LANES)
    cdef real* o = y_at(layout, block, strip, top.above + v * LANES)
    return Outputs(top.fan_out, top.activation, own + top.net, o, own + top.slope, own + top.delta)


cdef inline void through_activation(const Outputs* out) noexcept nogil:
    """Turn -∂E/∂o, held in delta, into δ. Under softmax, every output depends on every net."""
    cdef vec mean = splat(0)
    cdef Py_ssize_t k
    cdef const real* slope = out.slope
    if out.activation == SOFTMAX:
        slope = out.o
        for k in range(out.count):
            mean = fma(load(out.delta + k * PANEL), load(out.o + k * PANEL), mean)
    for k in range(out.count):
        store(out.delta + k * PANEL, mul(sub(load(out.delta + k * PANEL), mean), load(slope + k * PANEL)))


cdef inline vec residual_rule(const Loss* loss, Py_ssize_t k, vec residual, vec* pull) noexcept nogil:
    """The loss of a residual t - o, and its pull -∂E/∂o."""
    cdef vec zero = splat(0)
    cdef double above = 1, below = -1
    if loss.kind == SQUARED_ERROR:
        pull[0] = residual
        return mul(splat(0.5), mul(residual, residual))
    if loss.kind == HUBER:
        pull[0] = clamp(residual, -loss.parameters[k], loss.parameters[k])
        return mul(pull[0], fma(splat(-0.5), pull[0], residual))
    if loss.kind == QUANTILE:
        above, below = loss.parameters[k], loss.parameters[k] - 1
    pull[0] = if_less(zero, residual, splat(above), if_less(residual, zero, splat(below), zero))
    return mul(pull[0], residual)


cdef inline vec residual_loss(const Loss* loss, const Outputs* out, const real* t, vec weight) noexcept nogil:
    cdef vec total = splat(0), pull
    cdef Py_ssize_t k
    for k in range(out.count):
        total = add(total, residual_rule(loss, k, sub(load(t + k * PANEL), load(out.o + k * PANEL)), &pull))
        store(out.delta + k * PANEL, mul(weight, pull))
    through_activation(out)
    return total


cdef inline vec softmax_cross_entropy(const Loss* loss, const Outputs* out, const real* t, vec weight) noexcept nogil:
    """E = -Σ tₖ ln oₖ and δₖ = tₖ - oₖ Σ t. The logarithms come from net, because a small oₖ has been rounded away."""
    cdef vec mass = splat(0), total = splat(0), top, log_top, surprise
    cdef Py_ssize_t k
    for k in range(out.count):
        mass = add(mass, load(t + k * PANEL))
    for k in range(out.count):
        store(out.delta + k * PANEL, mul(weight, sub(load(t + k * PANEL), mul(mass, load(out.o + k * PANEL)))))
    top, log_top = highest(out.net, out.count), log(highest(out.o, out.count))
    for k in range(out.count):
        surprise = smaller(splat(loss.ceiling), sub(sub(top, load(out.net + k * PANEL)), log_top))
        total = fma(load(t + k * PANEL), surprise, total)
    return total


cdef inline vec binary_cross_entropy(const Loss* loss, const Outputs* out, const real* t, vec weight) noexcept nogil:
    """E = -Σ q ln p + (1 - q) ln(1 - p), where p and q are o and t mapped onto 0..1, and p = sigmoid(steepness net)."""
    cdef double steepness = 2 if out.activation == TANH else 1, span = 1 if out.activation == SIGMOID else 2
    cdef vec zero = splat(0), ceiling = splat(loss.ceiling), total = zero, logit, q, tail, target
    cdef Py_ssize_t k
    for k in range(out.count):
        target, logit = load(t + k * PANEL), mul(splat(steepness), load(out.net + k * PANEL))
        store(out.delta + k * PANEL, mul(mul(weight, splat(steepness / span)), sub(target, load(out.o + k * PANEL))))
        q = fma(target, splat(1 / span), splat(1 - 1 / span))
        tail = log1p(exp(negated(magnitude(logit))))
        total = fma(q, smaller(ceiling, add(tail, larger(zero, negated(logit)))), total)
        total = fma(sub(splat(1), q), smaller(ceiling, add(tail, larger(zero, logit))), total)
    return total


cdef inline vec poisson_loss(const Outputs* out, const real* t, vec weight) noexcept nogil:
    """Half the deviance, E = Σ t ln(t / o) - t + o, with o = e^net."""
    cdef vec total = splat(0), target, residual
    cdef Py_ssize_t k
    for k in range(out.count):
        target = load(t + k * PANEL)
        residual = sub(target, load(out.o + k * PANEL))
        store(out.delta + k * PANEL, mul(weight, residual))
        total = add(total, sub(mul(target, sub(log(clamp(target, 1e-30, 1e30)), load(out.net + k * PANEL))), residual))
    return total


cdef inline vec loss_and_delta(const Loss* loss, Outputs out, const real* t, vec weight) noexcept nogil:
    """Store the weighted δ, and return the weighted losses."""
    if loss.kind == POISSON:
        return mul(weight, poisson_loss(&out, t, weight))
    if loss.kind != CROSS_ENTROPY:
        return mul(weight, residual_loss(loss, &out, t, weight))
    if out.activation == SOFTMAX:
        return mul(weight, softmax_cross_entropy(loss, &out, t, weight))
    return mul(weight, binary_cross_entropy(loss, &out, t, weight))


cdef void seed_output(const Layout* layout, const Block* block, Py_ssize_t output) noexcept nogil:
    """Set δ to ∂o/∂net for one output, so that the backward pass gives that output's derivatives."""
    cdef Outputs out
    cdef Py_ssize_t strip, v, k
    for strip in range(groups(block.count, PANEL)):
        for v in range(VECTORS):
            out = outputs_at(layout, block, strip, v)
            for k in range(out.count):
                store(out.delta + k * PANEL, splat(k == output))
            through_activation(&out)
