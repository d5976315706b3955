# Spares `Message.__cinit__` a look-up by name.
cdef ClassInfo* latest_class = NULL


cdef inline Message new_message(ClassInfo* info):
    global latest_class
    latest_class = info
    return <Message>instantiate(<object>info.cls, ())


cdef extern from *:
    """
    #define instantiate(cls, empty) ((PyTypeObject*)(cls))->tp_new((PyTypeObject*)(cls), empty, NULL)
    """
    object instantiate(object cls, tuple empty)


cdef inline Message message_over(ClassInfo* info, Buffer buffer, const uint8_t* start, Py_ssize_t size):
    cdef Message message = new_message(info)
    message.buffer, message.span.start, message.span.size = buffer, start, size
    return message


cdef inline Message message_with(object instance, FieldInfo* field):
    if not isinstance(instance, Message) or (<Message>instance).info != field.owner:
        raise TypeError(f"{type(instance).__name__} has no such field")
    return <Message>instance


cdef inline int open_message(Message message) except -1:
    return 0 if message.cells else index_records(message)


cdef int index_records(Message message) except -1:
    """Note where each field is, in one cell a field. The extra, last cell holds the unknown fields."""
    cdef const uint8_t* at = message.span.start
    cdef const uint8_t* end = at + message.span.size
    cdef const uint8_t* after
    cdef const uint8_t* first_unknown = NULL
    cdef const uint8_t* after_unknown = NULL
    cdef Py_ssize_t records = 0, unknown_size = 0
    cdef Record record
    cdef FieldInfo* field
    cdef Cell* cell
    require_readable(message)
    message.cells = <Cell*>allocate_zeros(message.info.count + 1, sizeof(Cell))
    while at < end:
        after = read_record(at, end, &record)
        if not after:
            close_message(message)
            raise_changed()
        field = field_for(message.info, &record)
        if not field:
            unknown_size += after - at
            if not first_unknown:
                first_unknown = at
            after_unknown = after
        elif field.repeated:
            cell = &message.cells[field.index]
            if not cell.start:
                cell.start = at
            elif cell.start + cell.size != at:
                message.scattered |= field.bit
            records += skip_run(&after, end, record.tag)
            cell.size = after - cell.start
        else:
            cell = &message.cells[field.index]
            if field.kind == MESSAGE and message.present & field.bit:
                message.scattered |= field.bit
            mark_present(message, field)
            if field.wire_type == DELIMITED:
                cell.start, cell.size = record.payload, record.value
            else:
                cell.size = normalized(field.kind, record.value)
        at = after
        records += 1
    if unknown_size < after_unknown - first_unknown:
        set_unknown(message, gather(message, NULL))
    elif unknown_size:
        set_unknown(message, part_of(message.buffer, first_unknown, unknown_size))
    if records > LONG:
        keep(message)
    return 0


cdef Buffer gather(Message message, FieldInfo* wanted):
    """Join the payloads of a message field that occurs several times, or the unknown records."""
    cdef Buffer joined = None
    cdef const uint8_t* end = message.span.start + message.span.size
    cdef const uint8_t* at
    cdef const uint8_t* piece
    cdef Py_ssize_t size, largest = 0
    cdef Record record
    cdef FieldInfo* field
    for _ in range(2):  # measure, then copy
        at, size = message.span.start, 0
        while at < end:
            piece = at
            at = reread_record(at, end, &record)
            field = field_for(message.info, &record)
            if field == wanted:
                if wanted:
                    piece = record.payload
                if joined is not None:
                    if size + (at - piece) > largest:
                        raise_changed()
                    memcpy(<uint8_t*>joined.start + size, piece, at - piece)
                size += at - piece
                if joined is None:
                    largest = max(largest, size)
            elif field and wanted and wanted.rivals & field.bit:
                size = 0
        if joined is None:
            joined = new_buffer(largest)
    joined.size, joined.depth, joined.classes = size, message.buffer.depth, message.buffer.classes
    return joined


cdef inline Cell* unknown_cell(Message message) noexcept:
    return &message.cells[message.info.count]


cdef inline void set_unknown(Message message, Buffer records) noexcept:
    fill_cell(unknown_cell(message), records.start, records.size, <PyObject*>records)


cdef inline void fill_cell(Cell* cell, const uint8_t* start, int64_t size, PyObject* value) noexcept:
    """Set a cell that holds no child."""
    cdef PyObject* old = cell.value
    Py_XINCREF(value)
    cell.start, cell.size, cell.value = start, size, value
    Py_XDECREF(old)


cdef inline bint holds_child(FieldInfo* field) noexcept:
    return field.repeated or field.kind == MESSAGE


cdef inline void clear_cell(Message message, FieldInfo* field) noexcept:
    cdef Cell* cell = &message.cells[field.index]
    message.present &= ~field.bit
    message.scattered &= ~field.bit
    if cell.value and holds_child(field):
        detach(cell.value)
    fill_cell(cell, NULL, 0, NULL)


cdef inline void close_message(Message message) noexcept:
    cdef Cell* cells = message.cells
    cdef int i, count
    if not cells:
        return
    count = message.info.count
    message.cells, message.present, message.scattered = NULL, 0, 0
    for i in range(count + 1):
        if cells[i].value:
            if i < count and holds_child(message.info.fields[i]):
                detach(cells[i].value)
            else:
                Py_XDECREF(cells[i].value)
    PyMem_Free(cells)


cdef void clear_rivals(Message message, FieldInfo* field) noexcept:
    cdef int i
    for i in range(message.info.count):
        if message.present & field.rivals & message.info.fields[i].bit:
            clear_cell(message, message.info.fields[i])


cdef inline void mark_present(Message message, FieldInfo* field) noexcept:
    if message.present & field.rivals:
        clear_rivals(message, field)
    message.present |= field.bit


cdef bint has_content(Message message, FieldInfo* field) except -1:
    open_message(message)
    if not field.repeated:
        return message.present & field.bit != 0
    cdef Cell* cell = &message.cells[field.index]
    if cell.value:
        return (<Repeated>cell.value).length > 0
    cdef Cursor cursor = cursor_over(field, cell.start, cell.size)
    cdef Record item
    return next_item(&cursor, &item)


cdef inline bint leads_to_large_part(Message message, FieldInfo* field) noexcept:
    """Passing such a field reads no bytes, and the part behind it looks after its own."""
    cdef PyObject* child = message.cells[field.index].value
    if field.kind != MESSAGE or not child:
        return False
    return is_mapped(<Part>child) and (<Part>child).span.size > SMALL_PAYLOAD


cdef inline object get_field(Message message, FieldInfo* field):
    if not message.cells:
        index_records(message)
    elif is_mapped(message) and not leads_to_large_part(message, field):
        require_readable(message)
    cdef Cell* cell = &message.cells[field.index]
    if field.repeated:
        return list_of(message, field)
    if field.kind == MESSAGE:
        return child_of(message, field)
    if field.wire_type != DELIMITED:
        return number_object(field.kind, cell.size)
    if is_deferred_cell(cell):
        return bytes(resolved(payload_of(message, cell)))
    if cell.value and type(<object>cell.value) is not Buffer:
        return <object>cell.value
    if field.kind == BYTES and cell.size > SHORT_TEXT:
        require_unchanged(payload_owner(message, cell))
    text = text_object(field.kind, cell.start, cell.size)
    if not cell.value and cell.size <= SMALL_PAYLOAD:
        Py_INCREF(text)
        cell.value = <PyObject*>text
    return text


cdef inline object payload_owner(Message message, Cell* cell):
    """What keeps the bytes of a string or bytes field alive."""
    if cell.value and (cell.size > SMALL_PAYLOAD or type(<object>cell.value) is Buffer):
        return <object>cell.value
    return message.buffer


cdef inline bint is_deferred_cell(Cell* cell) noexcept:
    return cell.value and type(<object>cell.value) is Deferred


cdef object payload_of(Message message, Cell* cell):
    """A `Buffer` or a `Deferred` for a string or bytes field, which outlives any change to the message."""
    if is_deferred_cell(cell):
        return <object>cell.value
    if cell.size > SMALL_PAYLOAD:
        return buffer_over(cell.start, cell.size, payload_owner(message, cell))
    return buffer_of(PyBytes_FromStringAndSize(<char*>cell.start, cell.size))


cdef int set_payload(Message message, FieldInfo* field, object payload) except -1:
    cdef Cell* cell = cell_to_write(message, field)
    if type(payload) is Deferred:
        fill_cell(cell, NULL, (<Deferred>payload).size, <PyObject*>payload)
    else:
        fill_cell(cell, (<Buffer>payload).start, (<Buffer>payload).size, <PyObject*>payload)
    return 0


cdef Message child_of(Message message, FieldInfo* field):
    """The message in a singular field of an open message, or the empty stand-in for an absent one."""
    cdef Cell* cell = &message.cells[field.index]
    if cell.value:
        return <Message>cell.value
    cdef Message child = message_over(field.target, message.buffer, cell.start, cell.size)
    attach(child, message, cell, field, False)
    if message.scattered & field.bit:
        child.buffer = gather(message, field)
        child.span.start, child.span.size = child.buffer.start, child.buffer.size
        keep(child)
    return child


cdef inline Repeated list_of(Message message, FieldInfo* field):
    cdef Cell* cell = &message.cells[field.index]
    if cell.value:
        return <Repeated>cell.value
    cdef Repeated items = new_list(field)
    if cell.size:
        items.length = count_items(field, cell.start, cell.size)
        items.buffer, items.span.start, items.span.size = message.buffer, cell.start, cell.size
        items.items = NULL
    attach(items, message, cell, field, False)
    if items.length > LONG:
        keep(items)
    return items


cdef inline Cell* cell_to_write(Message message, FieldInfo* field) except NULL:
    open_message(message)
    touch(message)
    mark_present(message, field)
    return &message.cells[field.index]


cdef inline int set_scalar(Message message, FieldInfo* field, object value) except -1:
    cdef const uint8_t* start
    cdef Py_ssize_t size
    cdef uint64_t bits
    if field.wire_type == DELIMITED:
        text = checked_text(field, value)
        start = text_bytes(text, &size)
        fill_cell(cell_to_write(message, field), start, size, <PyObject*>text)
    else:
        bits = number_bits(field, value)
        cell_to_write(message, field).size = bits
    return 0


cdef int initialize(Message message, dict fields, int dict_levels) except -1:
    for name, value in fields.items():
        initialize_field(message, field_named(message.info, name), value, dict_levels)
    return 0


cdef inline int initialize_field(Message message, FieldInfo* field, object value, int dict_levels) except -1:
    if value is None:
        return 0
    if not holds_child(field):
        return set_scalar(message, field, value)
    cdef Part content
    if field.repeated:
        content = staged(field, value, dict_levels)
    else:
        content = message_from(field, value, dict_levels)
    open_message(message)
    touch(message)
    cdef Cell* cell = &message.cells[field.index]
    if not cell.value and not cell.size:
        if not field.repeated:
            mark_present(message, field)
        attach(content, message, cell, field, True)
    elif field.repeated:
        append_all(list_of(message, field), <Repeated>content)
    else:
        merge(child_of(message, field), <Message>content, 0)
    return 0


cdef Message message_from(FieldInfo* field, object value, int dict_levels):
    """A new message for a field: a copy of `value`, or one made from dicts, if so many levels are allowed."""
    if isinstance(value, Message) and (<Message>value).info == field.target:
        return independent_copy(<Message>value)
    if not (dict_levels and isinstance(value, dict)):
        raise wrong_class(label(field), field.target, value)
    cdef Message message = new_message(field.target)
    initialize(message, dict(value), dict_levels - 1)
    return message


cdef object wrong_class(str taker, ClassInfo* expected, object value):
    foreign = not isinstance(value, Message) and hasattr(value, "SerializeToString")
    cure = ". Convert it with onnxkit.from_onnx()." if foreign else ""
    return TypeError(f"{taker} takes onnxkit's {class_name(expected)}, found {full_name(type(value))}{cure}")
