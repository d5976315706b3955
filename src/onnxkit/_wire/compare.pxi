cdef inline bint same_bytes(const Cell* a, const Cell* b) noexcept:
    return a.size == b.size and (a.start == b.start or not a.size or memcmp(a.start, b.start, a.size) == 0)


cdef bint equal(Message a, Message b) except -1:
    """Compare content, whatever its encoding. Floats are compared by their bits."""
    cdef list later = []
    return messages_equal(a, b, later, 0) and payloads_equal(later)


cdef bint payloads_equal(list later) except -1:
    """Deferred bytes are compared last, pair by pair, since computing them may run any code."""
    cdef Buffer left, right
    while later:
        left, right = resolved(later.pop()), resolved(later.pop())
        if memcmp(left.start, right.start, left.size):
            return False
    return True


cdef bint messages_equal(Message a, Message b, list later, int depth) except -1:
    if a is b:
        return True
    if a.info != b.info:
        return False
    require_readable(a)
    require_readable(b)
    return contents_equal(a, b, later, depth)


cdef bint contents_equal(Message a, Message b, list later, int depth) except -1:
    if not a.dirty and not b.dirty and same_bytes(&a.span, &b.span):
        return True
    require_depth(depth)
    open_message(a)
    open_message(b)
    if a.present != b.present:
        return False
    cdef FieldInfo* field
    cdef int i
    # Names and numbers first: they are the cheapest way to tell two messages apart.
    for i in range(a.info.count):
        field = a.info.fields[i]
        if a.present & field.bit and field.kind != MESSAGE and not scalars_equal(a, b, field, later):
            return False
    for i in range(a.info.count):
        field = a.info.fields[i]
        if field.repeated:
            if (has_content(a, field) or has_content(b, field)) and not lists_equal(
                list_of(a, field), list_of(b, field), later, depth
            ):
                return False
        elif a.present & field.bit and field.kind == MESSAGE:
            if not messages_equal(child_of(a, field), child_of(b, field), later, depth + 1):
                return False
    if same_bytes(unknown_cell(a), unknown_cell(b)):
        return True
    return canonical_records(unknown_fields(a)) == canonical_records(unknown_fields(b))


cdef inline bint scalars_equal(Message a, Message b, FieldInfo* field, list later) except -1:
    cdef Cell* left = &a.cells[field.index]
    cdef Cell* right = &b.cells[field.index]
    if field.wire_type != DELIMITED or left.size != right.size:
        return left.size == right.size
    if is_deferred_cell(left) or is_deferred_cell(right):
        if left.value != right.value:
            later.append(payload_of(a, left))
            later.append(payload_of(b, right))
        return True
    if left.size > SMALL_PAYLOAD:
        require_unchanged(payload_owner(a, left))
        require_unchanged(payload_owner(b, right))
    return same_bytes(left, right)


cdef bint lists_equal(Repeated a, Repeated b, list later, int depth) except -1:
    cdef Py_ssize_t i
    if a.length != b.length:
        return False
    if not a.dirty and not b.dirty and same_bytes(&a.span, &b.span):
        return True
    open_list(a)
    open_list(b)
    for i in range(a.length):
        if i >= min(a.length, b.length) or not items_equal(a, b, i, later, depth):
            return False
    return True


cdef inline bint items_equal(Repeated a, Repeated b, Py_ssize_t index, list later, int depth) except -1:
    if a.field.kind == MESSAGE:
        if not cell_at(a, index).value and not cell_at(b, index).value:
            if same_bytes(cell_at(a, index), cell_at(b, index)):
                return True
        return messages_equal(message_at(a, index), message_at(b, index), later, depth + 1)
    if a.field.wire_type == DELIMITED:
        return item_at(a, index) == item_at(b, index)
    return bits_at(a, index) == bits_at(b, index)


cdef list canonical_records(bytes records):
    """Unknown fields in a form that ignores how numbers are spelt and how fields interleave."""
    cdef const uint8_t* at = <uint8_t*>PyBytes_AS_STRING(records)
    cdef const uint8_t* end = at + len(records)
    cdef Record record
    by_tag = {}
    while at < end:
        at = reread_record(at, end, &record)
        value = record.value
        if record.tag & 7 == DELIMITED or record.tag & 7 == GROUP:
            value = PyBytes_FromStringAndSize(<char*>record.payload, record.value)
        by_tag.setdefault(record.tag, []).append(canonical_records(value) if record.tag & 7 == GROUP else value)
    return sorted(by_tag.items())


cdef Py_ssize_t find_message(Repeated items, Message wanted, Py_ssize_t index, Py_ssize_t stop) except -2:
    """The index of the first item that equals `wanted`, or -1."""
    if wanted.info != items.field.target:
        return -1
    require_unchanged(items.buffer)
    require_unchanged(wanted.buffer)
    open_message(wanted)
    cdef FieldInfo* name = first_string(wanted)
    cdef Cell* cell
    while index < min(stop, items.length):
        cell = cell_at(items, index)
        if cell.value == <PyObject*>wanted:
            return index
        if not name or may_match(cell, wanted, name):
            if equal(message_at(items, index), wanted):
                return index
        index += 1
    return -1


cdef FieldInfo* first_string(Message message) noexcept:
    cdef int i
    for i in range(message.info.count):
        if message.info.fields[i].kind == STRING and message.present >> i & 1:
            return message.info.fields[i]
    return NULL


cdef inline bint may_match(Cell* item, Message wanted, FieldInfo* name) except -1:
    """Rule out most items by one string, usually their name, without opening them."""
    if item.value:
        if (<Part>item.value).dirty:
            return True
        item = &(<Part>item.value).span
    cdef Cursor cursor = cursor_over(name, item.start, item.size)
    cdef Record record
    cdef Cell text
    while next_item(&cursor, &record):
        text = Cell(record.payload, record.value, NULL)
        if wanted.cells and same_bytes(&text, &wanted.cells[name.index]):
            return True
    return False
