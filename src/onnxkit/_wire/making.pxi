# Messages that are made straight as bytes, which takes far less time and memory than cells and lists.


@cython.final
cdef class Maker:
    cdef ClassInfo* info
    cdef int count
    cdef FieldInfo* fields[FIELD_LIMIT]

    def __cinit__(self, cls, *field_names):
        cdef FieldInfo* field
        self.info = class_info(cls)
        for name in field_names:
            field = field_named(self.info, name)
            may_clash = field.rivals and len(field_names) > 1
            if may_clash or field.packed or (self.count and field.index <= self.fields[self.count - 1].index):
                raise ValueError(f"{label(field)} is in a oneof, packed, or out of order")
            self.fields[self.count] = field
            self.count += 1

    def __call__(self, *values):
        cdef uint8_t[SCRATCH] scratch
        cdef Writer writer
        cdef Py_ssize_t i = len(values) - 1
        if i >= self.count:
            raise TypeError(f"expected at most {counted(self.count, 'value')}")
        start_writer(&writer, scratch, SCRATCH)
        writer.limit, writer.census.classes = SCRATCH, self.info.bit
        while i >= 0 and (values[i] is None or put_plain(&writer, self.fields[i], values[i])):
            i -= 1
        if i < 0:
            return written_message(&writer, self.info)
        cdef Message message = new_message(self.info)
        for i in range(len(values)):
            initialize_field(message, self.fields[i], values[i], DEPTH_LIMIT)
        return copy_message(message, 0)


cdef inline bint put_plain(Writer* writer, FieldInfo* field, object value) except -1:
    """Write a field, unless it is large or its value has a class whose conversion could run any code."""
    cdef Py_ssize_t i
    if not field.repeated:
        return put_plain_item(writer, field, value)
    if type(value) is not list and type(value) is not tuple:
        return False
    for i in reversed(range(PySequence_Fast_GET_SIZE(value))):
        if not put_plain_item(writer, field, <object>PySequence_Fast_GET_ITEM(value, i)):
            return False
    return True


cdef inline bint put_plain_item(Writer* writer, FieldInfo* field, object value) except -1:
    cdef const uint8_t* start
    cdef Py_ssize_t size
    cdef Cell child = Cell(NULL, 0, <PyObject*>value)
    if field.kind == MESSAGE:
        if not is_small_and_clean(value, field.target):
            return False
        put_child(writer, field, &child, None, 1)
        flush_run(writer)
    elif (field.kind == STRING and type(value) is str) or (field.kind == BYTES and type(value) is bytes):
        start = text_bytes(checked_text(field, value), &size)
        put_bytes(writer, start, size)
        put_header(writer, field, size)
    elif field.wire_type != DELIMITED and (type(value) is int or type(value) is float):
        put_number(writer, field, number_bits(field, value), True)
    else:
        return False
    return not has_stopped(writer)


cdef inline bint is_small_and_clean(object value, ClassInfo* info) noexcept:
    return (
        type(value) is <object>info.cls
        and not (<Message>value).dirty
        and (<Message>value).span.size <= SMALL_PAYLOAD
    )


cdef int stage_messages(Repeated items, object values, int dict_levels) except -1:
    """Fill a new list with copies. Past the first few, small ones share one buffer and have no object."""
    cdef FieldInfo* field = items.field
    cdef Packer packer = None
    for value in values:
        if items.length < LONG:
            insert_value(items, PY_SSIZE_T_MAX, value, dict_levels)
            continue
        if packer is None:
            packer = Packer()
        if not is_small_and_clean(value, field.target):
            value = message_from(field, value, dict_levels)
        packer.add(field, <Message>value)
    return 0 if packer is None else packer.unload(items)


@cython.final
@cython.no_gc
@cython.internal
cdef class Packer:
    cdef Growing records, cells  # Until the end, a cell's `start` is an offset in `records`.
    cdef list others  # keeps the messages of the cells that have one
    cdef Buffer checked
    cdef Census census

    def __cinit__(self):
        self.records, self.cells, self.others = Growing(), Growing(), []
        self.records.extend(0)

    cdef int add(self, FieldInfo* field, Message message) except -1:
        cdef Cell cell = Cell(NULL, message.span.size, NULL)
        cdef uint8_t[16] header
        if not is_small_and_clean(message, field.target):
            self.others.append(message)
            cell.value = <PyObject*>message
            return self.cells.add_bytes(&cell, sizeof(cell))
        if cell.size and message.buffer is not self.checked:
            require_unchanged(message.buffer)
            self.checked = message.buffer
            self.census.depth = max(self.census.depth, message.buffer.depth)
            self.census.classes |= message.buffer.classes
        # With its header before it, each joins its neighbours in one run when the list is written.
        self.records.add_bytes(header, format_header(header, field, cell.size))
        cell.start = <uint8_t*><size_t>self.records.size
        self.records.add_bytes(message.span.start, cell.size)
        return self.cells.add_bytes(&cell, sizeof(cell))

    cdef int unload(self, Repeated items) except -1:
        cdef Py_ssize_t count = self.cells.size // sizeof(Cell), i
        reserve(items, count)
        items.buffer = buffer_over(NULL, self.records.size, None)
        items.buffer.start, items.block = self.records.release(), <Cell*>self.cells.release()
        items.buffer.depth, items.buffer.classes = self.census.depth, self.census.classes
        for i in range(count):
            if items.block[i].value:
                push_message(items, <Message>items.block[i].value)
            else:
                items.block[i].start = items.buffer.start + <size_t>items.block[i].start
                push_pointer(items, &items.block[i])
        return 0


cdef int take_block(Repeated items, Repeated incoming) except -1:
    """Let a list own the packed messages that are about to move into it. It has room for one block."""
    cdef Cell* cell
    cdef Message child
    cdef Py_ssize_t i
    if not items.block or not items.length:
        PyMem_Free(items.block)
        items.buffer, items.block, incoming.block = incoming.buffer, incoming.block, NULL
        return 0
    for i in range(incoming.length):
        cell = cell_at(incoming, i)
        if not cell.value:
            child = message_over(items.field.target, incoming.buffer, cell.start, cell.size)
            attach(child, incoming, &child.span, items.field, True)
            (<Cell**>slot_at(incoming, i))[0] = &child.span
    return 0
