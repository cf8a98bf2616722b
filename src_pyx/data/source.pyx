# Reads the user's matrix without a copy: any strides and numeric type, or compressed sparse rows.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

ctypedef fused stored:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum Element:
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, UNREADABLE

cdef struct Scaling:
    Py_ssize_t columns
    const double* centre
    const double* factor
    bint centred, scaled

cdef struct Source:
    const char* data
    Element element
    Py_ssize_t size  # of an element
    Py_ssize_t rows, row_stride, column_stride
    const void* row_starts  # NULL unless the matrix is sparse
    const void* entry_columns
    Py_ssize_t entries
    bint wide_indices
    Scaling scaling


cdef Element element_of(cnp.ndarray array) noexcept:
    cdef int kind = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if not cnp.PyArray_ISALIGNED(array) or not cnp.PyArray_ISNOTSWAPPED(array):
        return UNREADABLE
    if kind == cnp.NPY_FLOAT32 or kind == cnp.NPY_FLOAT64:
        return FLOAT32 if size == 4 else FLOAT64
    if cnp.PyTypeNum_ISSIGNED(kind):
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    if cnp.PyTypeNum_ISUNSIGNED(kind) or kind == cnp.NPY_BOOL:
        return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64
    return UNREADABLE


cdef bint open_dense(Source* source, cnp.ndarray array, const Scaling* scaling) noexcept:
    """False unless `array` is a readable matrix of the right width, or one such row."""
    cdef int last = cnp.PyArray_NDIM(array) - 1
    if not 0 <= last <= 1 or cnp.PyArray_DIM(array, last) != scaling.columns:
        return False
    source.data, source.element = cnp.PyArray_BYTES(array), element_of(array)
    source.size, source.scaling, source.row_starts = cnp.PyArray_ITEMSIZE(array), scaling[0], NULL
    source.rows = cnp.PyArray_DIM(array, 0) if last else 1
    source.row_stride, source.column_stride = cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, last)
    return source.element != UNREADABLE


cdef Source open_source(Arena arena, matrix, const Scaling* scaling) except *:
    """`matrix` is an array, or has the `shape`, `data`, `indices` and `indptr` of a canonical CSR matrix."""
    cdef Source source
    memset(&source, 0, sizeof(source))
    if cnp.PyArray_Check(matrix):
        if not open_dense(&source, matrix, scaling):
            raise ValueError(f"expected a numeric matrix of {scaling.columns} columns")
        if source.rows > 1LL << 56:  # a broadcast array can have so many
            raise MemoryError("the matrix has too many rows to address")
        arena.arrays.append(matrix)
        return source

    cdef cnp.ndarray values = matrix.data, indices = matrix.indices
    if values is None or indices is None:
        raise TypeError("a sparse matrix's data and indices must be arrays")
    source.rows, columns = matrix.shape
    source.element, source.size, source.scaling = element_of(values), cnp.PyArray_ITEMSIZE(values), scaling[0]
    source.wide_indices = cnp.PyArray_ITEMSIZE(indices) == 8
    if columns != scaling.columns or source.element > FLOAT64 or not 0 <= source.rows < 1LL << 60:
        raise ValueError(f"expected a sparse matrix of floats, with {scaling.columns} columns")
    cdef int index_kind = cnp.NPY_INT64 if source.wide_indices else cnp.NPY_INT32
    source.entries = cnp.PyArray_SIZE(indices)
    source.data = <const char*>arena.hold(values, cnp.PyArray_TYPE(values), source.entries)
    source.entry_columns = arena.hold(indices, index_kind, source.entries)
    source.row_starts = arena.hold(matrix.indptr, index_kind, source.rows + 1)
    if not is_canonical(&source):
        raise ValueError("the sparse matrix is malformed: its indices are out of range or out of order")
    return source


cdef inline Py_ssize_t index_at(const Source* source, const void* indices, Py_ssize_t i) noexcept nogil:
    return (<const int64_t*>indices)[i] if source.wide_indices else (<const int32_t*>indices)[i]


cdef inline Py_ssize_t row_start(const Source* source, Py_ssize_t row) noexcept nogil:
    return at_most(index_at(source, source.row_starts, row), source.entries)


cdef inline Py_ssize_t entry_column(const Source* source, Py_ssize_t entry) noexcept nogil:
    return at_most(index_at(source, source.entry_columns, entry), source.scaling.columns - 1)


cdef inline real entry_value(const Source* source, Py_ssize_t entry, Py_ssize_t column) noexcept nogil:
    cdef double x = (<const float*>source.data)[entry] if source.element == FLOAT32 else (<double*>source.data)[entry]
    if source.scaling.centred:
        return scaled(&source.scaling, x, column)
    return <real>(x * source.scaling.factor[column])  # one cache miss fewer


cdef bint is_canonical(const Source* source) noexcept nogil:
    cdef Py_ssize_t row, first, end, entry, column, previous
    for row in range(source.rows):
        first, end = index_at(source, source.row_starts, row), index_at(source, source.row_starts, row + 1)
        if not 0 <= first <= end <= source.entries:
            return False
        previous = -1
        for entry in range(first, end):
            column = index_at(source, source.entry_columns, entry)
            if not previous < column < source.scaling.columns:
                return False
            previous = column
    return True


cdef inline real scaled(const Scaling* scaling, double x, Py_ssize_t column) noexcept nogil:
    """In float64 before rounding, so that a column near 1e9 keeps a spread of 1."""
    return <real>((x - scaling.centre[column]) * scaling.factor[column])


cdef inline void read_typed(
    const stored* data, const Source* source, const Py_ssize_t* rows, bint strip, real* out
) noexcept nogil:
    cdef Scaling scaling = source.scaling
    cdef Py_ssize_t c, s, column_stride = source.column_stride
    cdef const char* row = <const char*>data + rows[0] * source.row_stride
    cdef const char* starts[PANEL]
    if strip:
        for s in range(PANEL):
            starts[s] = <const char*>data + rows[s] * source.row_stride
        for c in range(scaling.columns):
            for s in range(PANEL):
                out[c * PANEL + s] = scaled(&scaling, (<const stored*>(starts[s] + c * column_stride))[0], c)
    elif column_stride == sizeof(stored):  # apart from the general case, so that it is vectorised
        for c in range(scaling.columns):
            out[c] = scaled(&scaling, (<const stored*>row)[c], c)
    else:
        for c in range(scaling.columns):
            out[c] = scaled(&scaling, (<const stored*>(row + c * column_stride))[0], c)


cdef void read_dense(const Source* source, const Py_ssize_t* rows, bint strip, real* out) noexcept nogil:
    """Scale PANEL rows into a strip, or else one row into consecutive reals."""
    if source.element == FLOAT32:
        read_typed(<const float*>source.data, source, rows, strip, out)
    elif source.element == FLOAT64:
        read_typed(<const double*>source.data, source, rows, strip, out)
    elif source.element == INT8:
        read_typed(<const int8_t*>source.data, source, rows, strip, out)
    elif source.element == INT16:
        read_typed(<const int16_t*>source.data, source, rows, strip, out)
    elif source.element == INT32:
        read_typed(<const int32_t*>source.data, source, rows, strip, out)
    elif source.element == INT64:
        read_typed(<const int64_t*>source.data, source, rows, strip, out)
    elif source.element == UINT8:
        read_typed(<const uint8_t*>source.data, source, rows, strip, out)
    elif source.element == UINT16:
        read_typed(<const uint16_t*>source.data, source, rows, strip, out)
    elif source.element == UINT32:
        read_typed(<const uint32_t*>source.data, source, rows, strip, out)
    else:
        read_typed(<const uint64_t*>source.data, source, rows, strip, out)


cdef inline void read_row(const Source* source, Py_ssize_t row, real* out) noexcept nogil:
    cdef Py_ssize_t column, entry
    if source.row_starts == NULL:
        read_dense(source, &row, False, out)
        return
    for column in range(source.scaling.columns):
        out[column] = scaled(&source.scaling, 0, column)
    for entry in range(row_start(source, row), row_start(source, row + 1)):
        column = entry_column(source, entry)
        out[column] = entry_value(source, entry, column)


cdef inline bint is_ready(const Source* source) noexcept nogil:
    """Whether the rows already are consecutive reals that need no scaling."""
    return (
        source.row_starts == NULL and source.element <= FLOAT64 and not source.scaling.scaled
        and source.size == source.column_stride == sizeof(real)
    )


cdef inline bint runs_into_next_rows(const Source* source, const Py_ssize_t* rows) noexcept nogil:
    """Whether a vector loaded from each of these short rows ends within the matrix. Spare lanes land in padding."""
    cdef Py_ssize_t s, last = 0, columns = source.scaling.columns
    if 4 * columns < LANES or source.row_stride != columns * source.size:
        return False
    for s in range(PANEL):
        last = max(last, rows[s])
    return (source.rows - last) * columns >= LANES


cdef void read_strip(const Source* source, const Py_ssize_t* rows, real* staged, real* out) noexcept nogil:
    """out[c, s] = the scaled column c of rows[s]."""
    cdef Py_ssize_t columns = source.scaling.columns, pitch = round_up(columns, LANES), first, square
    cdef const real* starts[LANES]
    cdef bint ready = is_ready(source)
    cdef int v, lane
    cdef bint fills_vectors = columns >= LANES or (ready and runs_into_next_rows(source, rows))
    if source.row_starts == NULL and not (fills_vectors and source.column_stride == source.size):
        read_dense(source, rows, True, out)
        return
    for v in range(VECTORS):
        if ready:
            for lane in range(LANES):
                starts[lane] = <const real*>(source.data + rows[v * LANES + lane] * source.row_stride)
        else:
            for lane in range(LANES):
                read_row(source, rows[v * LANES + lane], staged + lane * pitch)
                starts[lane] = staged + lane * pitch
        for square in range(groups(columns, LANES)):
            first = max(0, min(square * LANES, columns - LANES))  # the last square overlaps, not to read past the row
            transpose_square(out + first * PANEL + v * LANES, starts, first)


cdef inline void prefetch_row(const Source* source, Py_ssize_t row) noexcept nogil:
    """The start of a row; the processor follows a longer one by itself."""
    cdef const char* start = source.data + row * source.row_stride
    cdef Py_ssize_t line, size = min(source.scaling.columns * source.size, <Py_ssize_t>(4 * LINE))
    if source.row_starts == NULL and (source.column_stride == source.size or source.scaling.columns == 1):
        for line in range(groups(size, LINE)):
            prefetch_far(start + line * LINE)
        prefetch_far(start + size - 1)
