@cython.no_gc
cdef class Repeated(Part):
    cdef uint8_t* items  # NULL until it is opened
    cdef Py_ssize_t length
    cdef Py_ssize_t capacity
    cdef Py_ssize_t gap  # the index at which the unused slots lie
    cdef Buffer shared  # holds `items` while they are not ours to change
    cdef Cell* block  # the cells of the messages that came from the buffer
    cdef Py_ssize_t last_found
    cdef uint64_t classes  # those in `span`, once a search has asked
    cdef Py_ssize_t lookups  # by index, in a mapped file
    cdef Buffer unmapped  # a copy of `span`, once that is cheaper than checking the file at each lookup
    cdef uint64_t[4] first_items  # most lists need no more

    def __cinit__(self):
        global field_of_new_list
        if not field_of_new_list:
            raise TypeError("a repeated field belongs to a message, and cannot be made alone")
        self.field, field_of_new_list = field_of_new_list, NULL

    def __dealloc__(self):
        if self.parent:
            detach(<PyObject*>self)
        if self.items:
            release_items(self, 0, self.length)
            free_storage(self)
            PyMem_Free(self.block)

    @classmethod
    def __class_getitem__(cls, item):
        return cls

    def __len__(self):
        return self.length

    def __iter__(self):
        cdef ItemIterator iterator = ItemIterator.__new__(ItemIterator)
        prepare_to_read(self)
        iterator.items, iterator.cursor = self, cursor_over(self.field, self.span.start, self.span.size)
        return iterator

    def __getitem__(self, index):
        cdef Py_ssize_t position
        if isinstance(index, slice):
            if (<slice>index).start is (<slice>index).stop is (<slice>index).step is None:
                return all_items(self)
            return [self[position] for position in range(self.length)[index]]
        position = checked_index(self, index)
        if is_mapped(self):
            return mapped_item(self, position)
        open_list(self)
        return item_at(self, position)

    def __setitem__(self, index, value):
        cdef Repeated incoming = staged(self.field, value if isinstance(index, slice) else (value,))
        cdef Py_ssize_t start
        if not isinstance(index, slice):
            start = checked_index(self, index)
            remove_items(self, start, start + 1)
            insert_all(self, start, incoming)
            return
        positions = range(self.length)[index]
        if positions.step == 1:
            start = positions.start
            remove_items(self, start, start + len(positions))
            insert_all(self, start, incoming)
        elif len(positions) == incoming.length:
            for position, item in zip(positions, incoming):
                self[position] = item
        else:
            raise ValueError(f"cannot assign {counted(incoming.length, 'item')} to a slice of {len(positions)}")

    def __delitem__(self, index):
        cdef Py_ssize_t start
        if not isinstance(index, slice):
            start = checked_index(self, index)
            remove_items(self, start, start + 1)
            return
        positions = range(self.length)[index]
        if positions.step == 1 or not positions:
            start = max(positions.start, 0)
            remove_items(self, start, start + len(positions))
        else:
            for start in reversed(positions) if positions.step > 0 else positions:
                remove_items(self, start, start + 1)

    def append(self, value):
        added = insert_value(self, PY_SSIZE_T_MAX, value)
        return added if self.field.kind == MESSAGE else None

    def insert(self, Py_ssize_t index, value):
        insert_value(self, max(index + self.length, 0) if index < 0 else index, value)

    def extend(self, values):
        append_all(self, staged(self.field, values))

    def MergeFrom(self, other):
        self.extend(other)

    def __iadd__(self, values):
        self.extend(values)
        return self

    def pop(self, index=-1):
        cdef Py_ssize_t position = checked_index(self, index)
        require_readable(self)
        open_list(self)
        item = item_at(self, position)
        remove_items(self, position, position + 1)
        return item

    def remove(self, value):
        cdef Py_ssize_t position = find_item(self, value, 0, PY_SSIZE_T_MAX)
        if position < 0:
            raise ValueError(f"the item to remove is not in {label(self.field)}")
        remove_items(self, position, position + 1)

    def index(self, value, start=0, stop=None):
        start, stop, _ = slice(start, stop).indices(self.length)
        cdef Py_ssize_t position = find_item(self, value, start, stop)
        if position < 0:
            raise ValueError(f"the item is not in {label(self.field)}")
        return position

    def count(self, value):
        return list(self).count(value)

    def __contains__(self, value):
        return find_item(self, value, 0, PY_SSIZE_T_MAX) >= 0

    def clear(self):
        if self.length:
            remove_items(self, 0, self.length)

    def reverse(self):
        reorder(self, range(self.length)[::-1])

    def sort(self, *, key=None, reverse=False):
        keys = list(self if key is None else map(key, list(self)))
        if keys:
            reorder(self, sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse))

    def __richcmp__(self, other, int operator):
        if (operator != Py_EQ and operator != Py_NE) or not isinstance(other, (list, Repeated)):
            return NotImplemented
        return (self.length == len(other) and list(self) == list(other)) == (operator == Py_EQ)

    def __repr__(self):
        return repr(list(self))

    def __copy__(self):
        return staged(self.field, self)

    def __deepcopy__(self, memo=None):
        return staged(self.field, self)

    def __reduce__(self):
        return list, (list(self),)


@cython.final
@cython.no_gc
cdef class RepeatedScalars(Repeated):
    def __array__(self, dtype=None, copy=None):
        """A new array in the field's own type. Only NumPy calls this, so the import is free."""
        import numpy

        if copy is False:
            raise ValueError(f"{label(self.field)} cannot be an array without a copy")
        if self.field.wire_type == DELIMITED:
            return numpy.array(self[:], ("U" if self.field.kind == STRING else "S") if dtype is None else dtype)
        kind = "float32" if self.field.kind == FLOAT else (<Field>self.field.field).kind
        return numpy.array(numpy.frombuffer(view_numbers(self), kind), dtype)


@cython.final
@cython.no_gc
cdef class RepeatedMessages(Repeated):
    def add(self, /, **fields):
        cdef Message child = new_message(self.field.target)
        initialize(child, fields, DEPTH_LIMIT)
        make_room(self, PY_SSIZE_T_MAX, 1)
        push_message(self, child)
        return child


MutableSequence.register(Repeated)


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(8)
cdef class ItemIterator:
    """Goes by live index. Until something opens the list, it reads straight from the bytes."""

    cdef Repeated items
    cdef Py_ssize_t index
    cdef Cursor cursor

    def __iter__(self):
        return self

    def __next__(self):
        cdef Record item
        if self.items is None or self.index >= self.items.length:
            raise StopIteration
        self.index += 1
        if self.items.items:
            return item_at(self.items, self.index - 1)
        if not next_item(&self.cursor, &item):
            raise_changed()
        return item_object(self.items.field, &item)


cdef object mapped_item(Repeated items, Py_ssize_t index):
    """Asking the system about the file takes several times as long as the lookup itself.

    So a list of small messages that is indexed again and again is read into memory.
    """
    cdef Cell* cell
    if items.unmapped is not None:
        cell = cell_to_read(items, index)
        if not cell.value and cell.size <= SMALL_PAYLOAD:
            return item_over(items, cell, items.unmapped, items.unmapped.start + (cell.start - items.span.start))
    require_readable(items)
    open_list(items)
    items.lookups += 1
    if items.lookups == LONG + items.span.size // COPIED_PER_CHECK and has_small_messages(items):
        items.unmapped = new_buffer(items.span.size)
        items.unmapped.depth, items.unmapped.classes = items.buffer.depth, items.buffer.classes
        memcpy(<void*>items.unmapped.start, items.span.start, items.span.size)
    return item_at(items, index)


cdef enum:
    COPIED_PER_CHECK = 16384  # bytes, in the time of one `stat`


cdef inline bint has_small_messages(Repeated items) noexcept:
    return items.field.kind == MESSAGE and SMALL_PAYLOAD < items.span.size <= items.length * (SMALL_PAYLOAD // 2)


cdef inline int prepare_to_read(Repeated items) except -1:
    require_readable(items)
    require_unchanged(items.shared)
    return open_list(items) if items.field.kind == MESSAGE else 0


cdef list all_items(Repeated items):
    """`list(items)`, in a loop of its own for the millions of items that a tree ensemble has in a row."""
    cdef FieldInfo* field = items.field
    cdef const uint8_t* at = items.span.start
    cdef const uint8_t* end = at + items.span.size
    cdef uint32_t tag = field.number << 3 | field.wire_type
    cdef Py_ssize_t count = items.length, i
    cdef uint64_t last_bits = 0
    cdef Record item
    prepare_to_read(items)
    if items.items or count <= LONG:
        return list(items)
    cdef list values = PyList_New(count)
    last = None
    for i in range(count):
        at = read_record(at, end, &item) if at < end else NULL
        if not at or item.tag != tag:  # packed, or not all in one place
            return list(items)
        # Equal numbers come in runs, and one object serves a whole run.
        if last is None or item.value != last_bits or field.wire_type != VARINT:
            last, last_bits = item_object(field, &item), item.value
        Py_INCREF(last)
        PyList_SET_ITEM(values, i, last)
    return values


cdef inline Py_ssize_t checked_index(Repeated items, object index) except -1:
    cdef Py_ssize_t position = PyNumber_AsSsize_t(index, IndexError)
    if position < 0:
        position += items.length
    if not 0 <= position < items.length:
        raise IndexError(f"{label(items.field)} has {counted(items.length, 'item')}, and no index {index}")
    return position


cdef Py_ssize_t find_item(Repeated items, object value, Py_ssize_t index, Py_ssize_t stop) except -2:
    open_list(items)
    if items.field.kind == MESSAGE and isinstance(value, Message):
        return find_message(items, <Message>value, index, stop)
    while index < min(stop, items.length):
        if item_at(items, index) == value:
            return index
        index += 1
    return -1


cdef int reorder(Repeated items, object order) except -1:
    """Permute the slots themselves, so that messages keep their identity and NaNs their bits."""
    cdef list sources = list(order)
    cdef int width = items.field.width
    cdef Py_ssize_t i
    make_room(items, PY_SSIZE_T_MAX, 0)
    if len(sources) != items.length:
        raise ValueError(f"{label(items.field)} changed while it was sorted")
    cdef Buffer before = new_buffer(items.length * width)
    memcpy(<void*>before.start, items.items, before.size)
    for i in range(items.length):
        memcpy(items.items + i * width, before.start + <Py_ssize_t>sources[i] * width, width)
    return 0
