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


cdef Repeated packed_copies(FieldInfo* field, object values):
    """Copies of many small messages in one buffer, with no object for each. None for other `values`."""
    if field.kind != MESSAGE or not (type(values) is list or type(values) is tuple) or len(values) <= LONG:
        return None
    cdef Py_ssize_t count = len(values), size = 0, i
    cdef uint8_t[16] header
    cdef int tag_size = format_varint(header, field.number << 3 | DELIMITED), header_size
    cdef Message message
    for value in values:
        if not is_small_and_clean(value, field.target):
            return None
        size += tag_size + format_varint(header + tag_size, (<Message>value).span.size) + (<Message>value).span.size
    cdef Repeated items = new_list(field)
    items.buffer, items.dirty = new_buffer(size), True
    items.block = <Cell*>allocate(count * sizeof(Cell))
    reserve(items, count)
    cdef uint8_t* into = <uint8_t*>items.buffer.start
    cdef Writer sources
    start_writer(&sources, NULL, 0)
    for i in range(count):
        message = <Message>values[i]
        # With its header before it, each joins its neighbours in one run when the list is written.
        header_size = tag_size + format_varint(header + tag_size, message.span.size)
        memcpy(into, header, header_size)
        items.block[i] = Cell(into + header_size, message.span.size, NULL)
        push_pointer(items, &items.block[i])
        into += header_size + message.span.size
        if message.span.size:
            check_source(&sources, message.buffer)
            memcpy(<void*>items.block[i].start, message.span.start, message.span.size)
            items.buffer.depth = max(items.buffer.depth, message.buffer.depth)
            items.buffer.classes |= message.buffer.classes
    return items
