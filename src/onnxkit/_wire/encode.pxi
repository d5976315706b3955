# The writer works from the last byte to the first, so that the size of a child is known when its
# header is due. With no room it only counts.

cdef enum:
    SCRATCH = 4096
    WORTH_LENDING = 2048


cdef struct Writer:
    uint8_t* end
    Py_ssize_t room
    Py_ssize_t copied  # may pass `room`; the excess is not stored
    Py_ssize_t total  # copied, lent and pending
    Py_ssize_t limit  # past this total it may stop early
    bint has_data_of_files  # in large fields that were set to bytes with a mapping or an origin
    bint has_holes  # for deferred bytes, which the writer never computes
    # Unchanged neighbours join into one pending run of the bytes that they came from.
    const uint8_t* run
    Py_ssize_t run_size
    PyObject* run_owner
    PyObject* checked  # the last buffer that `require_unchanged` passed
    # Long runs can be lent instead of copied. `chunks` then gets the pieces, last first.
    bint lends
    PyObject* chunks
    PyObject* output
    Py_ssize_t chunked  # how much of `copied` is in `chunks`
    Census census


cdef inline void start_writer(Writer* writer, const uint8_t* start, Py_ssize_t room) noexcept:
    memset(writer, 0, sizeof(Writer))
    writer.end, writer.room = <uint8_t*>start + room, room
    writer.limit = PY_SSIZE_T_MAX


cdef inline bint has_stopped(Writer* writer) noexcept:
    return writer.total > writer.limit


cdef inline void store(Writer* writer, const uint8_t* start, Py_ssize_t size) noexcept:
    writer.copied += size
    if size and writer.copied <= writer.room:
        memcpy(writer.end - writer.copied, start, size)


cdef int flush_run(Writer* writer) except -1:
    if not writer.lends or writer.run_size < WORTH_LENDING:
        store(writer, writer.run, writer.run_size)
    elif writer.chunks:
        end_chunk(writer)
        (<list>writer.chunks).append(buffer_over(writer.run, writer.run_size, <object>writer.run_owner))
    writer.run_size = 0
    return 0


cdef int end_chunk(Writer* writer) except -1:
    cdef Py_ssize_t size = writer.copied - writer.chunked
    if size and writer.copied <= writer.room:
        (<list>writer.chunks).append(buffer_over(writer.end - writer.copied, size, <object>writer.output))
    writer.chunked = writer.copied
    return 0


cdef inline int put_bytes(Writer* writer, const uint8_t* start, Py_ssize_t size) except -1:
    if writer.run_size:
        flush_run(writer)
    store(writer, start, size)
    writer.total += size
    return 0


cdef inline int check_source(Writer* writer, object owner) except -1:
    if writer.checked != <PyObject*>owner and type(owner) is Buffer and (<Buffer>owner).mapping is not None:
        require_unchanged(owner)
        writer.checked = <PyObject*>owner
    return 0


cdef inline int put_shared(Writer* writer, const uint8_t* start, Py_ssize_t size, object owner) except -1:
    """Write bytes that `owner` keeps alive and unchanged."""
    if not size:
        return 0
    if writer.run_size and (start + size != writer.run or writer.run_owner != <PyObject*>owner):
        flush_run(writer)
    check_source(writer, owner)
    writer.run, writer.run_owner = start, <PyObject*>owner
    writer.run_size += size
    writer.total += size
    return 0


cdef inline int format_varint(uint8_t* into, uint64_t value) noexcept:
    cdef int size = 0
    while value > 0x7F:
        into[size] = value & 0x7F | 0x80
        value >>= 7
        size += 1
    into[size] = value
    return size + 1


cdef inline int format_header(uint8_t* into, FieldInfo* field, Py_ssize_t payload_size) noexcept:
    cdef int size = format_varint(into, field.number << 3 | DELIMITED)
    return size + format_varint(into + size, payload_size)


cdef inline int put_few(Writer* writer, const uint8_t* start, int size) except -1:
    """`put_bytes` for what is too short to repay a call of `memcpy`."""
    cdef int i
    if writer.run_size:
        flush_run(writer)
    writer.copied += size
    writer.total += size
    if writer.copied <= writer.room:
        for i in range(size):
            writer.end[i - writer.copied] = start[i]
    return 0


cdef inline int put_header(Writer* writer, FieldInfo* field, Py_ssize_t payload_size) except -1:
    cdef uint8_t[16] header
    cdef int size = format_header(header, field, payload_size)
    if writer.run_size and precedes_run(writer, header, size):
        return put_shared(writer, writer.run - size, size, <object>writer.run_owner)
    return put_few(writer, header, size)


cdef inline bint precedes_run(Writer* writer, const uint8_t* header, int size) noexcept:
    cdef int i
    if type(<object>writer.run_owner) is not Buffer or writer.run - (<Buffer>writer.run_owner).start < size:
        return False
    for i in range(size):
        if writer.run[i - size] != header[i]:
            return False
    return True


cdef inline int put_number(Writer* writer, FieldInfo* field, uint64_t bits, bint tagged) except -1:
    cdef uint8_t[16] record
    cdef int size = format_varint(record, field.number << 3 | field.wire_type) if tagged else 0
    if field.wire_type == VARINT:
        size += format_varint(record + size, bits)
    else:
        memcpy(record + size, &bits, 8)
        size += field.width
    return put_few(writer, record, size)


cdef inline int put_text(
    Writer* writer, FieldInfo* field, const uint8_t* start, Py_ssize_t size, object owner
) except -1:
    if size > SMALL_PAYLOAD:
        put_shared(writer, start, size, owner)
    else:
        check_source(writer, owner)
        put_bytes(writer, start, size)
    return put_header(writer, field, size)


cdef int put_deferred(Writer* writer, FieldInfo* field, Deferred deferred) except -1:
    flush_run(writer)
    if writer.total > PY_SSIZE_T_MAX // 2 - deferred.size:
        raise EncodeError(f"{label(field)} is too large for any file")
    if writer.chunks:
        end_chunk(writer)
        (<list>writer.chunks).append(deferred)
    writer.has_holes = True
    writer.total += deferred.size
    return put_header(writer, field, deferred.size)


cdef inline int put_records(
    Writer* writer, ClassInfo* info, const uint8_t* start, Py_ssize_t size, Buffer buffer, int depth
) except -1:
    """Copy records of a message that now lies at `depth`, perhaps deeper than it did when loaded."""
    cdef int deepest = depth + buffer.depth if size else depth
    cdef Census census = Census(0, 0)
    put_shared(writer, start, size, buffer)
    if deepest > DEPTH_LIMIT:
        deepest = census.depth if scan(info, start, start + size, depth, &census) else DEPTH_LIMIT + 1
        require_depth(deepest)
    writer.census.depth = max(writer.census.depth, deepest)
    writer.census.classes |= info.bit | (buffer.classes if size else 0)
    return 0


cdef int put_message(Writer* writer, Message message, int depth) except -1:
    if not message.dirty:
        return put_records(writer, message.info, message.span.start, message.span.size, message.buffer, depth)
    require_depth(depth)
    cdef Cell* unknown = unknown_cell(message)
    cdef Cell* cell
    cdef int i
    cdef Buffer holder = <Buffer>unknown.value if unknown.size else None
    put_records(writer, message.info, unknown.start, unknown.size, holder, depth)
    for i in reversed(range(message.info.count)):
        cell = &message.cells[i]
        if cell.value or cell.size or message.present >> i & 1:
            put_field(writer, message, message.info.fields[i], depth)
    return 0


cdef inline int put_field(Writer* writer, Message message, FieldInfo* field, int depth) except -1:
    cdef Cell* cell = &message.cells[field.index]
    if field.repeated:
        if (cell.value and (<Part>cell.value).dirty) or message.scattered & field.bit:
            return put_items(writer, pinned(list_of(message, field)), depth)
        return put_records(writer, message.info, cell.start, cell.size, message.buffer, depth)
    if not message.present & field.bit:
        return 0
    if field.kind == MESSAGE:
        if message.scattered & field.bit:
            child_of(message, field)
        return put_child(writer, field, cell, message.buffer, depth + 1)
    if is_deferred_cell(cell):
        return put_deferred(writer, field, <Deferred>cell.value)
    if field.wire_type == DELIMITED:
        if cell.size > SMALL_PAYLOAD and cell.value and type(<object>cell.value) is Buffer:
            writer.has_data_of_files |= is_of_file(<Buffer>cell.value)
        return put_text(writer, field, cell.start, cell.size, payload_owner(message, cell))
    return put_number(writer, field, cell.size, True)


cdef inline Repeated pinned(Repeated items):
    """The pending run may point into the list, which must therefore outlive this call."""
    keep(items)
    return items


cdef inline int put_child(Writer* writer, FieldInfo* field, Cell* cell, Buffer buffer, int depth) except -1:
    cdef Py_ssize_t before = writer.total
    if cell.value:
        put_message(writer, <Message>cell.value, depth)
    else:
        put_records(writer, field.target, cell.start, cell.size, buffer, depth)
    return put_header(writer, field, writer.total - before)


cdef int put_items(Writer* writer, Repeated items, int depth) except -1:
    cdef FieldInfo* field = items.field
    cdef Py_ssize_t before = writer.total, size, i
    cdef const uint8_t* start
    open_list(items)
    if field.packed and field.wire_type != VARINT and items.length > LONG:
        shared_items(items)
        put_shared(writer, items.shared.start, items.shared.size, items.shared)
        return put_header(writer, field, writer.total - before)
    require_unchanged(items.shared)
    for i in reversed(range(items.length)):
        if has_stopped(writer):
            break
        if field.kind == MESSAGE:
            put_child(writer, field, cell_at(items, i), items.buffer, depth + 1)
        elif field.wire_type == DELIMITED:
            text = item_at(items, i)
            start = text_bytes(text, &size)
            put_text(writer, field, start, size, text)
        else:
            put_number(writer, field, bits_at(items, i), not field.packed)
    if field.packed and items.length:
        put_header(writer, field, writer.total - before)
    return 0


cdef inline int write(Writer* writer, Message message) except -1:
    put_message(writer, message, 0)
    return flush_run(writer)


cdef inline int write_field(Writer* writer, Message message, FieldInfo* field) except -1:
    put_field(writer, message, field, 0)
    return flush_run(writer)


cdef Py_ssize_t encoded_size(Message message) except -1:
    cdef Writer writer
    start_writer(&writer, NULL, 0)
    write(&writer, message)
    return writer.total


cdef bytes encode(Message message):
    cdef uint8_t[SCRATCH] scratch
    cdef Writer writer
    start_writer(&writer, scratch, SCRATCH)
    write(&writer, message)
    if writer.has_holes:
        return joined(encode_chunks(message))
    if writer.total <= SCRATCH:
        return PyBytes_FromStringAndSize(<char*>writer.end - writer.total, writer.total)
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, writer.total)
    start_writer(&writer, <uint8_t*>PyBytes_AS_STRING(encoded), writer.total)
    write(&writer, message)
    return encoded


cdef Message compacted(Message message):
    """A copy of a small message as bytes alone, or None if the message is not small."""
    cdef uint8_t[SCRATCH] scratch
    cdef Writer writer
    start_writer(&writer, scratch, SCRATCH)
    writer.limit = SCRATCH
    write(&writer, message)
    return None if writer.has_holes or has_stopped(&writer) else written_message(&writer, message.info)


cdef Message written_message(Writer* writer, ClassInfo* info):
    cdef Buffer buffer = new_buffer(writer.total)
    memcpy(<void*>buffer.start, writer.end - writer.total, writer.total)
    buffer.depth, buffer.classes = writer.census.depth, writer.census.classes
    return message_over(info, buffer, buffer.start, buffer.size)


@cython.final
cdef class Encoding:
    cdef list chunks  # last first
    cdef readonly Py_ssize_t nbytes

    def __cinit__(self, data=b""):
        cdef Buffer buffer = buffer_of(data)
        self.chunks, self.nbytes = [buffer], buffer.size

    def __iter__(self):
        for chunk in reversed(self.chunks):
            yield memoryview(resolved(chunk))


cdef bytes joined(Encoding encoding):
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, encoding.nbytes)
    cdef char* into = PyBytes_AS_STRING(encoded)
    cdef Buffer piece
    for chunk in reversed(encoding.chunks):
        piece = resolved(chunk)
        memcpy(into, piece.start, piece.size)
        into += piece.size
    return encoded


def encode_chunks(Message message not None):
    cdef list chunks = []
    cdef Writer writer
    start_writer(&writer, NULL, 0)
    writer.lends = True
    write(&writer, message)
    cdef Buffer output = new_buffer(writer.copied)
    start_writer(&writer, output.start, output.size)
    writer.lends, writer.chunks, writer.output = True, <PyObject*>chunks, <PyObject*>output
    write(&writer, message)
    end_chunk(&writer)
    cdef Encoding encoding = Encoding.__new__(Encoding)
    encoding.chunks, encoding.nbytes = chunks, writer.total
    return encoding
