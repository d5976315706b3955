cdef enum Fault:
    NO_FAULT, CUT_SHORT, OVERRUN, BAD_VARINT, BAD_TAG, BAD_WIRE_TYPE, BAD_GROUP, BAD_PACKING, TOO_DEEP


cdef struct Record:
    uint32_t tag
    uint64_t value  # the number, or the size of the payload
    const uint8_t* payload
    Fault fault


cdef inline const uint8_t* fail(Record* record, Fault fault) noexcept:
    record.fault = fault
    return NULL


cdef inline const uint8_t* read_varint(const uint8_t* at, const uint8_t* end, Record* record) noexcept:
    """Read into `record.value`. Like every reader here, return the next position, or NULL on a fault."""
    if at < end and at[0] < 0x80:
        record.value = at[0]
        return at + 1
    cdef uint64_t value = 0
    cdef int shift
    for shift in range(0, 70, 7):
        if at >= end:
            return fail(record, CUT_SHORT)
        value |= (<uint64_t>(at[0] & 0x7F)) << shift
        at += 1
        if at[-1] < 0x80:
            record.value = value
            return at
    return fail(record, BAD_VARINT)


cdef inline const uint8_t* read_number(
    const uint8_t* at, const uint8_t* end, int wire_type, Record* record
) noexcept:
    if wire_type == VARINT:
        return read_varint(at, end, record)
    cdef int width = 4 if wire_type == FIXED32 else 8
    if end - at < width:
        return fail(record, CUT_SHORT)
    record.value = load_number(at, width)
    return at + width


cdef inline uint64_t load_number(const uint8_t* at, int width) noexcept:
    cdef uint32_t narrow
    cdef uint64_t wide
    if width == 4:
        memcpy(&narrow, at, 4)
        return narrow
    memcpy(&wide, at, 8)
    return wide


cdef inline const uint8_t* read_record(
    const uint8_t* at, const uint8_t* end, Record* record, int depth=0
) noexcept:
    """Read the record at `at`, which is before `end`."""
    cdef int wire_type = at[0] & 7
    # Nearly every record of a graph has a one-byte tag, and a number or a short size.
    if end - at >= 2 and 8 <= at[0] < 0x80:
        record.tag, record.value, record.payload = at[0], at[1], at + 2
        if wire_type == DELIMITED and at[1] < 0x80 and at[1] <= end - at - 2:
            return at + 2 + at[1]
        if wire_type == DELIMITED and at[1] >= 0x80 and end - at > 2 and at[2] < 0x80:
            record.value, record.payload = at[1] & 0x7F | at[2] << 7, at + 3
            if record.value <= <uint64_t>(end - record.payload):
                return record.payload + record.value
        if wire_type == VARINT or wire_type == FIXED32:
            return read_number(at + 1, end, wire_type, record)
    at = read_any_record(at, end, record, depth)
    return fail(record, BAD_GROUP) if at and wire_type == GROUP_END else at


cdef const uint8_t* read_any_record(const uint8_t* at, const uint8_t* end, Record* record, int depth) noexcept:
    record.tag = 0
    cdef const uint8_t* body = read_varint(at, end, record)
    if not body:
        return NULL
    if body - at > 5 or record.value > UINT32_MAX or record.value < 8:
        return fail(record, BAD_TAG)
    record.tag = record.value
    cdef int wire_type = record.tag & 7
    if wire_type == DELIMITED:
        record.payload = read_varint(body, end, record)
        if not record.payload:
            return NULL
        # protobuf stops at 5 bytes. More are allowed to a size that needs them: 32 GiB and up.
        if record.payload - body > 5 and record.value >> 35 == 0:
            return fail(record, BAD_VARINT)
        if record.value > <uint64_t>(end - record.payload):
            return fail(record, OVERRUN)
        return record.payload + record.value
    if wire_type == GROUP:
        return read_group(body, end, record, depth + 1)
    if wire_type == GROUP_END:
        return body
    if wire_type > FIXED32:
        return fail(record, BAD_WIRE_TYPE)
    return read_number(body, end, wire_type, record)


cdef const uint8_t* read_group(const uint8_t* at, const uint8_t* end, Record* group, int depth) noexcept:
    cdef Record record
    if depth > DEPTH_LIMIT:
        return fail(group, TOO_DEEP)
    group.payload = at
    while at < end:
        group.value = at - group.payload
        at = read_any_record(at, end, &record, depth)
        if not at:
            return fail(group, CUT_SHORT if record.fault == OVERRUN else record.fault)
        if record.tag & 7 == GROUP_END:
            return at if record.tag >> 3 == group.tag >> 3 else fail(group, BAD_GROUP)
    return fail(group, BAD_GROUP)


cdef inline const uint8_t* reread_record(const uint8_t* at, const uint8_t* end, Record* record) except NULL:
    """Read bytes that were validated at load, and so can only be bad if their memory has changed."""
    at = read_record(at, end, record)
    if not at:
        raise_changed()
    return at


cdef inline Py_ssize_t skip_run(const uint8_t** position, const uint8_t* end, uint32_t tag) noexcept:
    """Pass over further records with this tag, and count them: a tree ensemble has millions in a row.

    It stops short of any record that needs care, and leaves that to `read_record`.
    """
    cdef const uint8_t* at = position[0]
    cdef Py_ssize_t count = 0, size
    while end - at > 5 and at[0] == tag < 0x80:
        if tag & 7 == FIXED32:
            size = 5
        elif tag & 7 == VARINT and at[1] & at[2] & at[3] < 0x80:
            size = 2 if at[1] < 0x80 else 3 if at[2] < 0x80 else 4
        elif tag & 7 == DELIMITED and at[1] < 0x80 and at[1] <= end - at - 2:
            size = 2 + at[1]
        else:
            break
        at += size
        count += 1
    position[0] = at
    return count


cdef int raise_changed() except -1:
    raise DecodeError("the bytes of this message changed after it was loaded")


cdef struct Cursor:
    # Steps through the items of one repeated field, packed or not.
    FieldInfo* field
    const uint8_t* at
    const uint8_t* end
    const uint8_t* packed_at
    const uint8_t* packed_end


cdef inline Cursor cursor_over(FieldInfo* field, const uint8_t* start, Py_ssize_t size) noexcept:
    return Cursor(field, start, start + size, NULL, NULL)


cdef inline bint next_item(Cursor* cursor, Record* item) except -1:
    while cursor.packed_at == cursor.packed_end:
        if cursor.at == cursor.end:
            return False
        cursor.at = reread_record(cursor.at, cursor.end, item)
        if field_for(cursor.field.owner, item) == cursor.field:
            if not is_packed(cursor.field, item):
                return True
            cursor.packed_at, cursor.packed_end = item.payload, item.payload + item.value
    cdef const uint8_t* after = read_number(cursor.packed_at, cursor.packed_end, cursor.field.wire_type, item)
    if not after:
        raise_changed()
    cursor.packed_at = after
    return True


cdef inline bint is_packed(FieldInfo* field, Record* record) noexcept:
    return <int>(record.tag & 7) != field.wire_type


cdef Py_ssize_t count_items(FieldInfo* field, const uint8_t* at, Py_ssize_t size) except -1:
    cdef const uint8_t* end = at + size
    cdef Py_ssize_t count = 0, i
    cdef Record record
    while at < end:
        at = reread_record(at, end, &record)
        if field_for(field.owner, &record) != field:
            continue
        if not is_packed(field, &record):
            count += 1 + skip_run(&at, end, record.tag)
        elif field.wire_type == VARINT:
            for i in range(<Py_ssize_t>record.value):
                count += record.payload[i] < 0x80
        else:
            count += record.value // field.width
    return count
