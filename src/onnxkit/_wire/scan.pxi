cdef struct Census:
    int depth
    uint64_t classes


cdef bint scan(ClassInfo* info, const uint8_t* at, const uint8_t* end, int depth, Census* census) noexcept:
    """Whether the bytes are a valid message. It skips strings and builds nothing."""
    cdef Record record
    cdef FieldInfo* field
    if depth > census.depth:
        if depth > DEPTH_LIMIT:
            return False
        census.depth = depth
    census.classes |= info.bit
    while at < end:
        at = read_record(at, end, &record, depth)
        if not at:
            return False
        field = field_for(info, &record)
        if not field:
            census.classes |= UNKNOWN_FIELDS
            if record.tag & 7 == GROUP:
                census.depth = DEPTH_LIMIT  # groups nest too; they are too rare to measure
        elif field.kind == MESSAGE:
            if not scan(field.target, record.payload, at, depth + 1, census):
                return False
        elif is_packed(field, &record):
            if not is_well_packed(field, &record):
                return False
        elif field.repeated:
            skip_run(&at, end, record.tag)
    return True


cdef bint is_well_packed(FieldInfo* field, Record* record) noexcept:
    if field.wire_type != VARINT:
        return record.value % field.width == 0
    cdef int continued = 0
    cdef uint64_t i
    for i in range(record.value):
        continued = (continued + 1) * (record.payload[i] >> 7)
        if continued == 10:
            return False
    return continued == 0


cdef int validate(ClassInfo* info, Buffer buffer) except -1:
    cdef Census census = Census(0, 0)
    if not scan(info, buffer.start, buffer.start + buffer.size, 0, &census):
        raise decode_error(info, buffer)
    buffer.depth, buffer.classes = census.depth, census.classes
    return 0


cdef object decode_error(ClassInfo* info, Buffer buffer):
    found = first_fault(info, buffer, buffer.start, buffer.start + buffer.size, [], True)
    if found is None:
        raise_changed()
    detail, truncated = found
    error = DecodeError(f"The {class_name(info)} is {'truncated' if truncated else 'malformed'}: {detail}.")
    error.detail, error.truncated = detail, truncated
    return error


cdef tuple first_fault(
    ClassInfo* info, Buffer buffer, const uint8_t* at, const uint8_t* end, list path, bint open_ended
):
    """Go over a bad message again, slowly, to say where it fails and whether it is merely cut short.

    `open_ended` is true where `end` is the end of the input, and not a size that was declared.
    """
    cdef Record record
    cdef FieldInfo* field
    cdef const uint8_t* after
    cdef Py_ssize_t[FIELD_LIMIT] counts
    cdef Census census = Census(0, 0)
    cdef int depth = len(path)
    memset(counts, 0, sizeof(counts))
    name = None
    if depth > DEPTH_LIMIT:
        return describe_fault(TOO_DEEP, path, name, at - buffer.start), False
    while at < end:
        after = read_record(at, end, &record, depth)
        field = info.by_tag[record.tag] if record.tag < info.tag_count else NULL
        if after and is_sound(field, &record, depth, &census):
            if field:
                counts[field.index] += 1
                if field.kind == STRING and (<Field>field.field).name == "name":
                    name = PyBytes_FromStringAndSize(<char*>record.payload, min(<Py_ssize_t>record.value, 200))
            at = after
            continue
        if field:
            indexed = field.repeated and field.wire_type == DELIMITED
            path = [*path, (<Field>field.field).name + (f"[{counts[field.index]}]" if indexed else "")]
        if after and field.kind == MESSAGE:
            return first_fault(field.target, buffer, record.payload, after, path, False)
        if after or record.fault != OVERRUN:
            fault = BAD_PACKING if after else record.fault
            return describe_fault(fault, path, name, at - buffer.start), open_ended and fault == CUT_SHORT
        if open_ended and field and field.kind == MESSAGE:
            deeper = first_fault(field.target, buffer, record.payload, end, path, True)
            if deeper:
                return deeper
        return (
            f"{describe_place(path, name)} needs {counted(record.value, 'byte')} at offset "
            f"{record.payload - buffer.start:,}, and {'the data' if open_ended else 'its message'} "
            f"ends {counted(end - record.payload, 'byte')} later"
        ), open_ended
    return None


cdef bint is_sound(FieldInfo* field, Record* record, int depth, Census* census) noexcept:
    if field and field.kind == MESSAGE:
        return scan(field.target, record.payload, record.payload + record.value, depth + 1, census)
    return not field or not is_packed(field, record) or is_well_packed(field, record)


cdef str describe_place(list path, object name):
    steps = path if len(path) <= 12 else [*path[:6], "(…)", *path[len(path) - 5 :]]
    return (".".join(steps) or "the top level") + (f" of {quoted(name)}" if name else "")


cdef str describe_fault(Fault fault, list path, object name, Py_ssize_t offset):
    cause = {
        CUT_SHORT: "ends in the middle of a field",
        BAD_VARINT: "has a number of too many bytes",
        BAD_TAG: "has an impossible field number",
        BAD_WIRE_TYPE: "has an impossible wire type",
        BAD_GROUP: "has a group whose start and end do not match",
        BAD_PACKING: "has packed data that is not a whole number of values",
        TOO_DEEP: f"is nested more than {DEPTH_LIMIT} messages deep",
    }[fault]
    return f"{describe_place(path, name)} {cause}, at offset {offset:,}"
