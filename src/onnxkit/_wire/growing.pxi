# A position, or the number of a name. The time goes to touching new memory, so it is kept small.
ctypedef int32_t Number


@cython.final
@cython.no_gc
@cython.internal
cdef class Growing:
    """Memory that is filled from the start: with bytes, or with numbers."""

    cdef uint8_t* start
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        PyMem_Free(self.start)

    cdef inline uint8_t* extend(self, Py_ssize_t size) except NULL:
        """Where to write so many more bytes."""
        cdef void* larger
        if self.size + size >= self.capacity:
            larger = PyMem_Realloc(self.start, 2 * (self.size + size) + 64)
            if not larger:
                raise MemoryError()
            self.start, self.capacity = <uint8_t*>larger, 2 * (self.size + size) + 64
        self.size += size
        return self.start + self.size - size

    cdef uint8_t* release(self) noexcept:
        """Give the memory away."""
        cdef uint8_t* start = self.start
        self.start, self.size, self.capacity = NULL, 0, 0
        return start

    cdef inline int add_bytes(self, const void* start, Py_ssize_t size) except -1:
        if size:
            memcpy(self.extend(size), start, size)
        return 0

    cdef inline int add_number(self, Py_ssize_t number) except -1:
        if number > INT32_MAX:
            raise MemoryError()
        (<Number*>self.extend(sizeof(Number)))[0] = <Number>number
        return 0

    cdef inline Number* numbers(self) noexcept:
        return <Number*>self.start

    cdef inline Py_ssize_t count(self) noexcept:
        return self.size // sizeof(Number)
