# Memory for the kernels, and checked access to Python's arrays. Nothing below Python's calls allocates.

cdef int REAL = cnp.NPY_FLOAT64 if sizeof(real) == 8 else cnp.NPY_FLOAT32

cdef enum:
    HUGE_PAGE = 1 << 21  # bytes


@cython.final
cdef class Arena:
    """Keeps arrays alive for as long as the kernels point into them."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t size) except NULL:
        """`count` zeroed items that start on a cache line."""
        if count < 0 or <double>count * size > 2.0 ** 60:
            raise MemoryError("the network and batch are too large to address")
        # Staggered, so that arrays walked in step do not compete for the same cache sets.
        cdef Py_ssize_t stagger = len(self.arrays) % 8 * 7 * LINE
        cdef char* start
        self.arrays.append(new_room(count * size + stagger, True, &start))
        return start + stagger

    cdef real* reals(self, Py_ssize_t count) except NULL:
        return <real*>self.zeros(count, sizeof(real))

    cdef void* hold(self, array, int kind, Py_ssize_t count) except NULL:
        self.arrays.append(array)
        return data_of(array, kind, count)

    cdef Py_ssize_t* indices(self, array, Py_ssize_t count, Py_ssize_t limit) except NULL:
        """The data of `count` indices, each checked to be below `limit`."""
        cdef Py_ssize_t* values = <Py_ssize_t*>self.hold(array, cnp.NPY_INTP, count)
        cdef Py_ssize_t i
        for i in range(count):
            if <size_t>values[i] >= <size_t>limit:
                raise ValueError(f"index {values[i]} is not below {limit}")
        return values


cdef inline Py_ssize_t at_most(Py_ssize_t index, Py_ssize_t last) noexcept nogil:
    """An index held within 0..last. The caller's arrays are checked once, but a callback or thread may edit them."""
    return min(<size_t>index, <size_t>last)


cdef inline char* aligned(void* at, Py_ssize_t boundary) noexcept nogil:
    return <char*>at + (-<Py_ssize_t>at & (boundary - 1))


cdef cnp.ndarray new_array(tuple shape, int kind, bint zeroed):
    cdef cnp.npy_intp[3] sizes
    cdef int axis
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    if zeroed:
        return cnp.PyArray_ZEROS(len(shape), sizes, kind, False)
    return cnp.PyArray_EMPTY(len(shape), sizes, kind, False)


cdef cnp.ndarray new_room(Py_ssize_t size, bint zeroed, char** start):
    """An array with `size` bytes from `start`, which is on a cache line.

    A large one gets whole huge pages. NumPy asks Linux for them, but ragged ends take hundreds of slow faults.
    """
    cdef Py_ssize_t boundary = HUGE_PAGE if size >= 2 * HUGE_PAGE else LINE
    cdef cnp.ndarray room = new_array((round_up(size, boundary) + boundary,), cnp.NPY_UINT8, zeroed)
    start[0] = aligned(cnp.PyArray_DATA(room), boundary)
    return room


def new_reals(Py_ssize_t count):
    """An uninitialised vector that is placed as the kernels' own are."""
    if not 0 <= count < 1LL << 56:
        raise MemoryError("the vector is too large to address")
    cdef char* start
    cdef cnp.ndarray room = new_room(count * sizeof(real), False, &start)
    cdef Py_ssize_t first = start - cnp.PyArray_BYTES(room)
    return room[first:first + count * sizeof(real)].view(cnp.PyArray_DescrFromType(REAL))


cdef void* data_of(array, int kind, Py_ssize_t count) except NULL:
    """The data of a plain contiguous array that has at least `count` items of this kind."""
    if not (
        cnp.PyArray_Check(array) and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ISNOTSWAPPED(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind) and cnp.PyArray_SIZE(array) >= count
    ):
        raise ValueError(f"expected a contiguous array of {count} items of {cnp.PyArray_DescrFromType(kind)}")
    return cnp.PyArray_DATA(array)
