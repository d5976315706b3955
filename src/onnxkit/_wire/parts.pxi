# A child that is only being read owns its parent, and the parent borrows it. So a walk leaves
# nothing behind, while a child that is held keeps its identity. `keep` turns the link round, for
# a child that was changed or is costly to open again. Only one direction ever counts a reference,
# so there are no cycles.

cdef enum:
    LONG = 64  # with more records or items than this, a part is kept once it is open
    DROP_DEPTH = 64


cdef struct Cell:
    # Bytes in the parent's buffer: the payload of a singular field or of an item, or all the
    # records of a repeated field. A number is held in `size`.
    const uint8_t* start
    int64_t size
    # The child, or the text object. A payload larger than SMALL_PAYLOAD belongs to this object, if
    # there is one, and otherwise to the parent's buffer. With a `Deferred` here, `start` is NULL.
    PyObject* value


@cython.no_gc
@cython.internal
cdef class Part:
    """A message or a repeated field."""

    cdef Buffer buffer
    cdef Cell span  # its encoding, until it is dirty
    cdef PyObject* parent
    cdef Cell* home  # the cell that points here
    cdef FieldInfo* field
    cdef bint kept
    cdef bint dirty  # implies that it is open, kept and present, and that its ancestors are dirty


cdef inline bint is_mapped(Part part) noexcept:
    return part.buffer is not None and part.buffer.mapping is not None


cdef inline int require_readable(Part part) except -1:
    """Check a mapped file at each root and each large part: every way in passes one, and they are few."""
    if is_mapped(part) and (part.span.size > SMALL_PAYLOAD or not part.parent):
        require_unchanged(part.buffer)
    return 0


cdef inline void attach(Part child, Part parent, Cell* home, FieldInfo* field, bint kept) noexcept:
    child.parent, child.home, child.field, child.kept = <PyObject*>parent, home, field, kept
    home.value = <PyObject*>child
    Py_XINCREF(<PyObject*>child if kept else <PyObject*>parent)


cdef inline void detach(PyObject* child) noexcept:
    """Make a child a root. It lives on if anyone else holds it."""
    cdef PyObject* counted_reference = child if (<Part>child).kept else (<Part>child).parent
    (<Part>child).home.value = NULL
    (<Part>child).parent = NULL
    (<Part>child).kept = False
    drop(counted_reference)


cdef void keep(Part part) noexcept:
    cdef PyObject* current = <PyObject*>part
    cdef PyObject* owed = NULL
    while (<Part>current).parent and not (<Part>current).kept:
        (<Part>current).kept = True
        if not owed:  # otherwise the reference that its child gave up passes to its parent
            Py_XINCREF(current)
        current = owed = (<Part>current).parent
    if owed:
        drop(owed)


cdef inline void touch(Part part) noexcept:
    """Prepare an open part for a change."""
    if not part.dirty:
        mark_dirty(part)


cdef void mark_dirty(Part part) noexcept:
    cdef PyObject* current = <PyObject*>part
    while current and not (<Part>current).dirty:
        (<Part>current).dirty = True
        if (<Part>current).parent and not (<Part>current).field.repeated:
            mark_present(<Message>(<Part>current).parent, (<Part>current).field)
        current = (<Part>current).parent
    keep(part)


cdef int drop_depth = 0
cdef list postponed = []


cdef void drop(PyObject* part) noexcept:
    """Release a reference without recursing through a chain of any length."""
    global drop_depth
    if drop_depth > DROP_DEPTH:
        postponed.append(<object>part)
    drop_depth += 1
    Py_XDECREF(part)
    while drop_depth == 1 and postponed:
        postponed.pop()
    drop_depth -= 1


cdef int require_depth(int depth) except -1:
    if depth > DEPTH_LIMIT:
        raise EncodeError(f"messages are nested more than {DEPTH_LIMIT} deep, which no reader accepts")
    return 0
