cdef FieldInfo* bytes_field(Message message, object name) except NULL:
    cdef FieldInfo* field = field_named(message.info, name)
    if field.kind != BYTES or field.repeated:
        raise TypeError(f"{label(field)} is not a bytes field")
    return field


cdef Cell* bytes_cell(Message message, object name) except NULL:
    cdef FieldInfo* field = bytes_field(message, name)
    open_message(message)
    return &message.cells[field.index]


def view_bytes(Message message not None, field_name):
    require_readable(message)
    return memoryview(resolved(payload_of(message, bytes_cell(message, field_name))))


def bytes_length(Message message not None, field_name):
    return bytes_cell(message, field_name).size


def adopt_bytes(Message message not None, field_name, data):
    set_payload(message, bytes_field(message, field_name), buffer_of(data))


def defer_bytes(Message message not None, field_name, Py_ssize_t size, compute):
    if size < 0:
        raise ValueError(f"cannot defer {size:,} bytes")
    cdef Deferred deferred = Deferred.__new__(Deferred)
    deferred.size, deferred.compute = size, compute
    set_payload(message, bytes_field(message, field_name), deferred if size else buffer_of(b""))


def is_deferred(Message message not None, field_name):
    return is_deferred_cell(bytes_cell(message, field_name))


cdef int require_numbers(Repeated items) except -1:
    if items.field.wire_type == DELIMITED:
        raise TypeError(f"{label(items.field)} does not hold numbers")
    return 0


def view_numbers(Repeated numbers not None):
    require_numbers(numbers)
    cdef Repeated source = numbers
    if not numbers.items:
        # Decode into a list of our own, so that the memory goes when the view does.
        source = new_list(numbers.field)
        source.buffer, source.span, source.length = numbers.buffer, numbers.span, numbers.length
        source.items = NULL
    cdef Buffer data = shared_items(source)
    require_unchanged(data)
    return memoryview(data)


def iter_numbers(Repeated numbers not None, Py_ssize_t count):
    require_numbers(numbers)
    cdef FieldInfo* field = numbers.field
    if count < 1:
        raise ValueError("a piece must hold at least one number")
    if numbers.items:
        whole = view_numbers(numbers)
        for start in range(0, len(whole), count * field.width):
            yield whole[start : start + count * field.width]
        return
    cdef Cursor cursor = cursor_over(field, numbers.span.start, numbers.span.size)
    cdef Py_ssize_t left = numbers.length
    while left:
        require_unchanged(numbers.buffer)
        yield memoryview(next_numbers(&cursor, min(count, left)))
        left -= min(count, left)


cdef Buffer next_numbers(Cursor* cursor, Py_ssize_t count):
    cdef Repeated piece = new_list(cursor.field)
    cdef Record item
    reserve(piece, count)
    while piece.length < count and next_item(cursor, &item):
        push_number(piece, item.value)
    return shared_items(piece)


def adopt_numbers(Repeated numbers not None, data):
    require_numbers(numbers)
    cdef Buffer buffer = buffer_of(data)
    if buffer.size % numbers.field.width:
        raise ValueError(f"the items of {label(numbers.field)} cannot take {counted(buffer.size, 'byte')}")
    if not buffer.size:
        remove_items(numbers, 0, numbers.length)
        return
    share_items(numbers, buffer)
    touch(numbers)


@cython.final
@cython.no_gc
@cython.internal
cdef class RowIterator:
    cdef Repeated items
    cdef Py_ssize_t index
    cdef int count
    cdef FieldInfo* fields[FIELD_LIMIT]
    cdef object last_name

    def __iter__(self):
        return self

    def __next__(self):
        if self.items is None or self.index >= self.items.length:
            raise StopIteration
        cdef Message message = message_at(self.items, self.index)
        cdef FieldInfo* field
        cdef int i
        self.index += 1
        row = PyTuple_New(self.count)
        for i in range(self.count):
            field = self.fields[i]
            if field.kind == MESSAGE:
                value = content_key(message, field)
            else:
                value = scalar_tuple(message, field, self) if field.repeated else get_field(message, field)
            Py_INCREF(value)
            PyTuple_SET_ITEM(row, i, value)
        return row


def rows(RepeatedMessages messages not None, *field_names):
    cdef RowIterator iterator = RowIterator.__new__(RowIterator)
    for name in field_names[:FIELD_LIMIT]:
        iterator.fields[iterator.count] = field_named(messages.field.target, name)
        iterator.count += 1
    prepare_to_read(messages)
    iterator.items = messages
    return iterator


cdef inline tuple scalar_tuple(Message message, FieldInfo* field, RowIterator iterator):
    open_message(message)
    cdef Cell cell = message.cells[field.index]
    if cell.value:
        return tuple(<object>cell.value)
    cdef Buffer held = message.buffer  # allocating the tuple may run code that changes the message
    cdef Py_ssize_t count = count_items(field, cell.start, cell.size), i
    cdef Cursor cursor = cursor_over(field, cell.start, cell.size)
    cdef Record item
    values = PyTuple_New(count)
    for i in range(count):
        if not next_item(&cursor, &item):
            raise_changed()
        value = shared_name(iterator, &item) if field.kind == STRING else item_object(field, &item)
        Py_INCREF(value)
        PyTuple_SET_ITEM(values, i, value)
    return values


cdef inline object shared_name(RowIterator iterator, Record* item):
    """A node mostly reads the name that the one before defined. One object for both is hashed only once."""
    cdef Py_ssize_t size
    cdef const uint8_t* last
    if iterator.last_name is not None:
        last = text_bytes(iterator.last_name, &size)
        if size == <Py_ssize_t>item.value and memcmp(last, item.payload, size) == 0:
            return iterator.last_name
    iterator.last_name = text_object(STRING, item.payload, item.value)
    return iterator.last_name


cdef inline object content_key(Message message, FieldInfo* field):
    cdef uint8_t[SMALL_PAYLOAD] scratch
    cdef Writer writer
    if not has_content(message, field):
        return None
    start_writer(&writer, scratch, SMALL_PAYLOAD)
    writer.limit, writer.checked = SMALL_PAYLOAD, <PyObject*>message.buffer
    write_field(&writer, message, field)
    if writer.has_holes or has_stopped(&writer):
        return object()
    return text_object(BYTES, writer.end - writer.total, writer.total)


def with_origin(data, origin, Py_ssize_t offset=0):
    cdef Buffer buffer = buffer_of(data)
    buffer.origin = (origin, <Py_ssize_t>buffer.start - offset)
    return memoryview(buffer)


def origin_of(data):
    cdef Buffer buffer = (<Message>data).buffer if isinstance(data, Message) else buffer_of(data)
    if buffer is None or buffer.origin is None:
        return None
    origin, base = buffer.origin
    return origin, <Py_ssize_t>buffer.start - base
