# The activation functions y = f(net), each with its slope f′(net).

cdef enum Activation:
    IDENTITY, RELU, LEAKY_RELU, SIGMOID, BIPOLAR_SIGMOID, TANH, SILU, SOFTPLUS, EXP, SOFTMAX

ACTIVATIONS = (
    "identity", "relu", "leaky_relu", "sigmoid", "bipolar_sigmoid", "tanh", "silu", "softplus", "exp", "softmax"
)


cdef inline vec sigmoid(vec net) noexcept nogil:
    """1 / (1 + e⁻ˣ)"""
    cdef Exponential e = any_exp(net, -1)
    cdef vec below = sub(e.even, e.odd)
    return div(below, fma(e.power, add(e.even, e.odd), below))


cdef inline vec bipolar_sigmoid(vec net, double steepness) noexcept nogil:
    """(eˣ - 1) / (eˣ + 1) for x = steepness net. Near 0 it is odd / even, and so keeps its digits."""
    cdef Exponential half = split_exp(clamp(net, -40, 40), steepness, 1)
    cdef vec excess = sub(half.power, splat(0.5)), above = add(half.even, half.odd)
    return larger(splat(-1), div(fma(excess, above, half.odd), fma(excess, above, half.even)))


cdef inline vec softplus(vec net, vec* slope) noexcept nogil:
    """ln(1 + eˣ) = max(x, 0) + ln(1 + e^-|x|), which cannot overflow."""
    cdef vec zero = splat(0), one = splat(1), small = exp(smaller(negated(net), net))
    slope[0] = div(if_less(net, zero, small, one), add(one, small))
    return add(larger(zero, net), log1p(small))


cdef inline vec unit(int activation, vec net, vec* slope) noexcept nogil:
    cdef vec zero = splat(0), one = splat(1), y = net, gate
    slope[0] = one
    if activation == RELU:
        y = larger(zero, net)
        slope[0] = if_less(zero, net, one, zero)
    elif activation == LEAKY_RELU:
        slope[0] = if_less(zero, net, one, splat(0.01))
        y = mul(slope[0], net)
    elif activation == SIGMOID:
        y = sigmoid(net)
        slope[0] = mul(y, sub(one, y))
    elif activation == BIPOLAR_SIGMOID:
        y = bipolar_sigmoid(net, 1)
        slope[0] = fma(mul(y, splat(-0.5)), y, splat(0.5))
    elif activation == TANH:
        y = bipolar_sigmoid(net, 2)
        slope[0] = sub(one, mul(y, y))
    elif activation == SILU:
        gate = sigmoid(net)
        y = mul(net, gate)
        slope[0] = fma(y, sub(one, gate), gate)
    elif activation == SOFTPLUS:
        y = softplus(net, slope)
    elif activation == EXP:
        y = exp(net)
        slope[0] = y
    return y


cdef inline void units(int activation, const real* net, real* y, real* slopes, Py_ssize_t vectors) noexcept nogil:
    cdef vec slope
    cdef Py_ssize_t v
    if slopes == NULL:
        for v in range(vectors):
            store(y + v * LANES, unit(activation, load(net + v * LANES), &slope))
    else:
        for v in range(vectors):
            store(y + v * LANES, unit(activation, load(net + v * LANES), &slope))
            store(slopes + v * LANES, slope)


cdef void activate(int activation, const real* net, real* y, real* slopes, Py_ssize_t vectors) noexcept nogil:
    """Any activation but softmax, over consecutive vectors. `y` may be `net`, and `slopes` may be NULL."""
    if activation == RELU:  # a constant in each call gives each activation a loop of its own
        units(RELU, net, y, slopes, vectors)
    elif activation == LEAKY_RELU:
        units(LEAKY_RELU, net, y, slopes, vectors)
    elif activation == SIGMOID:
        units(SIGMOID, net, y, slopes, vectors)
    elif activation == BIPOLAR_SIGMOID:
        units(BIPOLAR_SIGMOID, net, y, slopes, vectors)
    elif activation == TANH:
        units(TANH, net, y, slopes, vectors)
    elif activation == SILU:
        units(SILU, net, y, slopes, vectors)
    elif activation == SOFTPLUS:
        units(SOFTPLUS, net, y, slopes, vectors)
    elif activation == EXP:
        units(EXP, net, y, slopes, vectors)
    else:
        units(IDENTITY, net, y, slopes, vectors)


cdef inline vec highest(const real* values, Py_ssize_t count) noexcept nogil:
    cdef vec top = load(values)
    cdef Py_ssize_t k
    for k in range(1, count):
        top = larger(top, load(values + k * PANEL))
    return top


cdef inline void softmax(const real* net, real* o, Py_ssize_t outputs) noexcept nogil:
    """oₖ = e^netₖ / Σ e^net, for one vector of a strip's samples."""
    cdef vec top = highest(net, outputs), total = splat(0), power
    cdef Py_ssize_t k
    for k in range(outputs):
        power = exp(sub(load(net + k * PANEL), top))
        store(o + k * PANEL, power)
        total = add(total, power)
    total = div(splat(1), total)
    for k in range(outputs):
        store(o + k * PANEL, mul(load(o + k * PANEL), total))
