cdef enum:
    # A copy gets bytes of its own where it would keep this many times more of them alive.
    DISPROPORTION = 8
    WORTH_FREEING = 1 << 16
    # Only `deepcopy` does so above this size, so that moving weights between models copies none.
    INCIDENTAL_COPY = 1 << 18


cdef inline Message independent_copy(Message source, Py_ssize_t limit=INCIDENTAL_COPY):
    """A copy that does not keep a buffer alive for the sake of a small part of it."""
    cdef Message copy = None
    # Mapped bytes take no memory.
    if source.buffer is not None and source.buffer.size >= WORTH_FREEING and not is_mapped(source):
        copy = rewritten(source, min(limit, source.buffer.size // DISPROPORTION))
    return copy_message(source, 0) if copy is None else copy


cdef Message deep_copy(Message source):
    """An independent copy of any size, which also lets go of the data file that its own fields are from."""
    cdef Message copy = independent_copy(source, PY_SSIZE_T_MAX)
    cdef Cell* cell
    cdef int i
    for i in range(copy.info.count if copy.dirty else 0):
        cell = &copy.cells[i]
        if cell.value and type(<object>cell.value) is Buffer and is_small_part(<Buffer>cell.value):
            set_payload(copy, copy.info.fields[i], buffer_of(bytes(<Buffer>cell.value)))
    return copy


cdef inline bint is_small_part(Buffer part) noexcept:
    if part.mapping is not None or type(part.owner) is not Buffer:
        return False
    return part.size <= (<Buffer>part.owner).size // DISPROPORTION


cdef Message rewritten(Message source, Py_ssize_t limit):
    """A copy in a new buffer. None if that takes over `limit` bytes, or some that a data file holds."""
    cdef Writer writer
    start_writer(&writer, NULL, 0)
    writer.limit = limit
    write(&writer, source)
    if writer.has_holes or writer.has_data_of_files or has_stopped(&writer):
        return None
    cdef Buffer buffer = new_buffer(writer.total)
    start_writer(&writer, buffer.start, buffer.size)
    write(&writer, source)
    buffer.depth, buffer.classes = writer.census.depth, writer.census.classes
    return message_over(source.info, buffer, buffer.start, buffer.size)


cdef Message copy_message(Message source, int depth):
    """A new root with the same content. Whatever is large is shared, since buffers never change."""
    if not source.dirty:
        return message_over(source.info, source.buffer, source.span.start, source.span.size)
    require_depth(depth)
    cdef Message copy = compacted(source)
    if copy is not None:
        return copy
    copy = message_over(source.info, source.buffer, source.span.start, source.span.size)
    copy.cells = <Cell*>allocate_zeros(source.info.count + 1, sizeof(Cell))
    copy.present, copy.scattered, copy.dirty = source.present, source.scattered, True
    cdef Cell* cell
    cdef FieldInfo* field
    cdef int i
    for i in range(source.info.count + 1):
        cell = &source.cells[i]
        field = source.info.fields[i] if i < source.info.count else NULL
        if not field or not holds_child(field):
            fill_cell(&copy.cells[i], cell.start, cell.size, cell.value)
            continue
        fill_cell(&copy.cells[i], cell.start, cell.size, NULL)
        if not cell.value:
            continue
        if source.present & field.bit:
            attach(copy_message(<Message>cell.value, depth + 1), copy, &copy.cells[i], field, True)
        elif (<Part>cell.value).dirty:
            attach(copy_list(<Repeated>cell.value, depth), copy, &copy.cells[i], field, True)
    return copy


cdef Repeated copy_list(Repeated source, int depth):
    cdef Repeated copy = new_list(source.field)
    cdef Cell* cell
    cdef Py_ssize_t i
    copy.dirty = True
    if source.field.kind != MESSAGE:
        copy_scalars(copy, source)
        return copy
    reserve(copy, source.length)
    copy.buffer = source.buffer
    if source.block:
        copy.block = <Cell*>allocate(source.length * sizeof(Cell))
    for i in range(source.length):
        cell = cell_at(source, i)
        if cell.value:
            push_message(copy, copy_message(<Message>cell.value, depth + 1))
        else:
            copy.block[i] = cell[0]
            push_pointer(copy, &copy.block[i])
    return copy


cdef int take_content(Message message, Message fresh) except -1:
    """Replace all that a message holds by the content of a root that nobody else has seen."""
    cdef int i
    touch(message)
    close_message(message)
    message.buffer, message.span.start, message.span.size = fresh.buffer, fresh.span.start, fresh.span.size
    message.dirty = fresh.dirty
    if fresh.dirty:
        message.cells, message.present, message.scattered = fresh.cells, fresh.present, fresh.scattered
        fresh.cells = NULL
        for i in range(message.info.count):
            if message.cells[i].value and holds_child(message.info.fields[i]):
                (<Part>message.cells[i].value).parent = <PyObject*>message
    return 0


cdef int merge(Message message, Message source, int depth) except -1:
    """Merge in a message from another tree."""
    if not message.cells and not message.span.size:
        return take_content(message, copy_message(source, depth))
    cdef FieldInfo* field
    cdef Cell* cell
    cdef int i
    require_depth(depth)
    require_readable(message)
    open_message(source)
    open_message(message)
    touch(message)
    for i in range(message.info.count):
        field = message.info.fields[i]
        if not has_content(source, field):
            continue
        cell = &source.cells[i]
        if field.repeated:
            append_all(list_of(message, field), staged(field, list_of(source, field)))
        elif field.kind == MESSAGE:
            merge(child_of(message, field), child_of(source, field), depth + 1)
        elif field.wire_type != DELIMITED:
            cell_to_write(message, field).size = cell.size
        else:
            set_payload(message, field, payload_of(source, cell))
    if unknown_cell(source).size:
        merge_unknown(message, source)
    return 0


cdef int clear_displaced(Message message, const uint8_t* at, Py_ssize_t size) except -1:
    """Bytes that switch a oneof away and back start its member afresh, which their content does not show."""
    cdef const uint8_t* end = at + size
    cdef Record record
    cdef FieldInfo* field
    open_message(message)
    while at < end:
        at = reread_record(at, end, &record)
        field = field_for(message.info, &record)
        if not field:
            continue
        if message.present & field.rivals:
            touch(message)
            clear_rivals(message, field)
        elif field.kind == MESSAGE and message.present & field.bit:
            clear_displaced(child_of(message, field), record.payload, record.value)
    return 0


cdef int merge_unknown(Message message, Message source) except -1:
    cdef Buffer joined = buffer_of(unknown_fields(message) + unknown_fields(source))
    validate(message.info, joined)
    set_unknown(message, joined)
    return 0
