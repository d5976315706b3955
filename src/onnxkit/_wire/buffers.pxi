from posix.mman cimport MADV_DONTNEED, MAP_FAILED, MAP_SHARED, PROT_READ, madvise, mmap, munmap
from posix.stat cimport fstat, stat, struct_stat
from posix.unistd cimport _SC_PAGESIZE, sysconf

cdef extern from *:
    """
    #if PY_BIG_ENDIAN
    #error "onnxkit hands out little-endian data as it is stored, and needs a little-endian machine"
    #endif
    #ifdef __APPLE__
    #define st_mtim st_mtimespec
    #endif
    #define modified_ns(status) ((status)->st_mtim.tv_sec * 1000000000LL + (status)->st_mtim.tv_nsec)
    #ifdef MADV_HUGEPAGE
    #define prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(start, size) ((void)0)
    #endif
    """
    int64_t modified_ns(struct_stat* status)
    void prefer_huge_pages(void* start, size_t size)

cdef enum:
    HUGE_PAGE = 1 << 21


@cython.final
@cython.no_gc
@cython.internal
cdef class Mapping:
    """A mapped file. Unlike Python's `mmap`, it holds no descriptor."""

    cdef void* address
    cdef bytes path
    cdef struct_stat status

    def __dealloc__(self):
        if self.address:
            munmap(self.address, self.status.st_size)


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
    cdef struct_stat now
    if stat(mapping.path, &now) or now.st_ino != mapping.status.st_ino or now.st_dev != mapping.status.st_dev:
        return 0  # deleted or replaced, which leaves the mapped file as it was
    if now.st_size != mapping.status.st_size or modified_ns(&now) != modified_ns(&mapping.status):
        raise FileChangedError(
            f"{os.fsdecode(mapping.path)} was rewritten after it was loaded with mmap=True. Load it again."
        )
    return 0


def map_file(int descriptor, bytes path not None):
    cdef Mapping mapping = Mapping.__new__(Mapping)
    mapping.path = path
    if fstat(descriptor, &mapping.status):
        raise OSError(errno, os.strerror(errno), os.fsdecode(path))
    if mapping.status.st_size == 0:
        return memoryview(b"")
    cdef void* address = mmap(NULL, mapping.status.st_size, PROT_READ, MAP_SHARED, descriptor, 0)
    if address == MAP_FAILED:
        raise OSError(errno, os.strerror(errno), os.fsdecode(path))
    mapping.address = address
    cdef Buffer buffer = buffer_over(<uint8_t*>address, mapping.status.st_size, mapping)
    buffer.mapping = mapping
    return memoryview(buffer)


def release_pages(data):
    cdef Buffer buffer = buffer_of(data)
    cdef size_t into_page = <size_t>buffer.start % sysconf(_SC_PAGESIZE)
    if buffer.mapping is not None:
        madvise(<void*>(buffer.start - into_page), buffer.size + into_page, MADV_DONTNEED)
