cdef extern from "system.h":
    ctypedef struct FileView:
        void* address
        int64_t size

    int open_view(FileView* view, intptr_t file)
    void close_view(FileView* view)
    bint was_rewritten(const FileView* view, const char* path)
    void trim(const uint8_t* start, size_t size)
    void prefer_huge_pages(void* start, size_t size)
    PyObject* raise_for(object path) except NULL

cdef enum:
    HUGE_PAGE = 1 << 21


@cython.final
@cython.no_gc
@cython.internal
cdef class Mapping:
    """A mapped file."""

    cdef FileView view
    cdef bytes path

    def __dealloc__(self):
        close_view(&self.view)


@cython.final
@cython.no_gc
@cython.internal
cdef class Buffer:
    """Bytes that never change, which any number of messages and arrays may share."""

    cdef const uint8_t* start
    cdef Py_ssize_t size
    cdef object owner  # None when `start` is ours to free
    cdef Mapping mapping
    cdef tuple origin  # what `with_origin` was given, and the address that offsets count from
    # Upper bounds for any message in these bytes, which spare later passes over them.
    cdef int depth
    cdef uint64_t classes

    def __dealloc__(self):
        if self.owner is None:
            PyMem_Free(<void*>self.start)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.start, self.size, True, flags)


cdef void* allocate(Py_ssize_t size) except NULL:
    cdef void* memory = PyMem_Malloc(size)
    if not memory:
        raise MemoryError()
    return memory


cdef void* allocate_zeros(Py_ssize_t count, Py_ssize_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if not memory:
        raise MemoryError()
    return memory


cdef Buffer buffer_over(const uint8_t* start, Py_ssize_t size, object owner):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.start, buffer.size, buffer.owner = start, size, owner
    if type(owner) is Buffer:
        buffer.mapping, buffer.origin = (<Buffer>owner).mapping, (<Buffer>owner).origin
        if type((<Buffer>owner).owner) is Buffer:  # so that views of views form no chain
            buffer.owner = (<Buffer>owner).owner
    return buffer


cdef Buffer part_of(Buffer whole, const uint8_t* start, Py_ssize_t size):
    cdef Buffer part = buffer_over(start, size, whole)
    part.depth, part.classes = whole.depth, whole.classes
    return part


cdef inline bint is_of_file(Buffer buffer) noexcept:
    return buffer.mapping is not None or buffer.origin is not None


cdef inline Buffer new_buffer(Py_ssize_t size):
    cdef uint8_t* start = <uint8_t*>allocate(size)
    cdef Py_ssize_t unaligned = HUGE_PAGE - <size_t>start % HUGE_PAGE
    if size >= 2 * HUGE_PAGE:  # Filling it would otherwise go mostly to page faults.
        prefer_huge_pages(start + unaligned, (size - unaligned) // HUGE_PAGE * HUGE_PAGE)
    return buffer_over(start, size, None)


cdef Buffer buffer_of(object data):
    """Share the memory of any contiguous object."""
    if type(data) is bytes:
        return buffer_over(<uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), data)
    view = memoryview(data)
    if not view.c_contiguous:
        raise TypeError("expected contiguous bytes")
    cdef Py_buffer* raw = PyMemoryView_GET_BUFFER(view)
    # Holding our own buffer directly carries its mapping along.
    return buffer_over(<uint8_t*>raw.buf, raw.len, view.obj if type(view.obj) is Buffer else view)


@cython.final
@cython.no_gc
@cython.internal
cdef class Deferred:
    """Bytes of a known length that are computed each time they are read."""

    cdef Py_ssize_t size
    cdef object compute


cdef Buffer resolved(object payload):
    """The bytes of a `Buffer` or a `Deferred`. This may run any code."""
    if type(payload) is Buffer:
        require_unchanged(payload)
        return <Buffer>payload
    cdef Deferred deferred = <Deferred>payload
    cdef Buffer buffer = buffer_of(deferred.compute())
    if buffer.size != deferred.size:
        raise ValueError(f"expected {counted(deferred.size, 'computed byte')}, found {buffer.size:,}")
    return buffer


cdef int require_unchanged(object owner) except -1:
    """Refuse to read a mapped file that was rewritten: it would give wrong bytes, or SIGBUS."""
    if type(owner) is not Buffer or (<Buffer>owner).mapping is None:
        return 0
    cdef Mapping mapping = (<Buffer>owner).mapping
    if was_rewritten(&mapping.view, mapping.path):
        raise FileChangedError(
            f"{os.fsdecode(mapping.path)} was rewritten after it was loaded with mmap=True. Load it again."
        )
    return 0


def map_file(intptr_t file, bytes path not None):
    cdef Mapping mapping = Mapping.__new__(Mapping)
    mapping.path, name = path, os.fsdecode(path)
    if open_view(&mapping.view, file):
        raise_for(name)
    if not mapping.view.size:
        return memoryview(b"")
    cdef Buffer buffer = buffer_over(<uint8_t*>mapping.view.address, mapping.view.size, mapping)
    buffer.mapping = mapping
    return memoryview(buffer)


def release_pages(data):
    cdef Buffer buffer = buffer_of(data)
    if buffer.mapping is not None:
        trim(buffer.start, buffer.size)
