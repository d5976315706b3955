# A repeated field knows its length at once, and decodes its items only when one is asked for by
# index, or is changed. Items are numbers, text objects, or pointers to the cells of messages.
# They lie in a gap buffer, so that a run of edits in one place of a long list is linear.


# Only `new_list` can set this, so no list exists without a field.
cdef FieldInfo* field_of_new_list = NULL


cdef inline Repeated new_list(FieldInfo* field):
    global field_of_new_list
    cdef Repeated items
    field_of_new_list = field
    if field.kind == MESSAGE:
        items = RepeatedMessages.__new__(RepeatedMessages)
    else:
        items = RepeatedScalars.__new__(RepeatedScalars)
    items.items, items.capacity = <uint8_t*>items.first_items, sizeof(items.first_items) // field.width
    return items


cdef inline uint8_t* slot_at(Repeated items, Py_ssize_t index) noexcept:
    if index >= items.gap:
        index += items.capacity - items.length
    return items.items + index * items.field.width


cdef inline Cell* cell_at(Repeated items, Py_ssize_t index) noexcept:
    return (<Cell**>slot_at(items, index))[0]


cdef inline uint64_t bits_at(Repeated items, Py_ssize_t index) noexcept:
    return normalized(items.field.kind, load_number(slot_at(items, index), items.field.width))


cdef inline object item_at(Repeated items, Py_ssize_t index):
    if items.field.kind == MESSAGE:
        return message_at(items, index)
    if items.field.wire_type == DELIMITED:
        return <object>(<PyObject**>slot_at(items, index))[0]
    return number_object(items.field.kind, bits_at(items, index))


cdef extern from *:
    """
    #ifdef __GNUC__
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address) ((void)0)
    #endif
    """
    void prefetch(const void* address)


# A jump into a long list mostly waits for memory, so these two take the short way and fetch ahead.
cdef inline Cell* cell_to_read(Repeated items, Py_ssize_t index) noexcept:
    return cell_at(items, index) if items.dirty else &items.block[index]


cdef inline Message item_over(Repeated items, Cell* cell, Buffer buffer, const uint8_t* start):
    prefetch(start)
    prefetch(start + (cell.size >> 1))
    prefetch(start + cell.size)
    cdef Message child = message_over(items.field.target, buffer, start, cell.size)
    attach(child, items, cell, items.field, False)
    return child


cdef inline Message message_at(Repeated items, Py_ssize_t index):
    cdef Cell* cell = cell_to_read(items, index)
    return <Message>cell.value if cell.value else item_over(items, cell, items.buffer, cell.start)


cdef inline int open_list(Repeated items) except -1:
    return 0 if items.items else decode_items(items)


cdef int decode_items(Repeated items) except -1:
    cdef FieldInfo* field = items.field
    cdef Cursor cursor = cursor_over(field, items.span.start, items.span.size)
    cdef Py_ssize_t count = items.length, i
    cdef Record item
    require_readable(items)
    if field.wire_type == FIXED32 or field.wire_type == FIXED64:
        reread_record(cursor.at, cursor.end, &item)
        if item.tag & 7 == DELIMITED and item.value == <uint64_t>(count * field.width):
            share_items(items, buffer_over(item.payload, item.value, items.buffer))
            return 0
    items.items, items.capacity = <uint8_t*>items.first_items, sizeof(items.first_items) // field.width
    items.length = 0
    reserve(items, count)
    if field.kind == MESSAGE:
        items.block = <Cell*>allocate(count * sizeof(Cell))
    if field.wire_type == VARINT and count > LONG:
        reread_record(cursor.at, cursor.end, &item)
        if is_packed(field, &item) and item.payload + item.value == cursor.end:
            return unpack_varints(items, item.payload, cursor.end, count)
    for i in range(count):
        if not next_item(&cursor, &item):
            raise_changed()
        if field.kind == MESSAGE:
            items.block[i] = Cell(item.payload, item.value, NULL)
            push_pointer(items, &items.block[i])
        elif field.wire_type == DELIMITED:
            push_text(items, text_object(field.kind, item.payload, item.value))
        else:
            push_number(items, item.value)
    return 0


cdef int unpack_varints(Repeated numbers, const uint8_t* at, const uint8_t* end, Py_ssize_t count) except -1:
    """The integer weights of a tensor, in a loop that does nothing else."""
    cdef uint8_t* into = numbers.items
    cdef bint narrow = numbers.field.width == 4
    cdef Record item = Record(0, 0, NULL, NO_FAULT)
    cdef Py_ssize_t i
    for i in range(count):
        at = read_varint(at, end, &item)
        if not at:
            raise_changed()
        if narrow:
            (<uint32_t*>into)[i] = item.value
        else:
            (<uint64_t*>into)[i] = item.value
    numbers.length = numbers.gap = count
    return 0


cdef inline void free_storage(Repeated items) noexcept:
    if items.shared is None and items.items != <uint8_t*>items.first_items:
        PyMem_Free(items.items)


cdef void share_items(Repeated numbers, Buffer data) noexcept:
    """Let a list of numbers read from `data`, until its next change."""
    free_storage(numbers)
    numbers.shared, numbers.items = data, <uint8_t*>data.start
    numbers.length = numbers.capacity = numbers.gap = data.size // numbers.field.width


cdef Buffer shared_items(Repeated numbers):
    """All the numbers in one piece that no later change of the list can reach."""
    open_list(numbers)
    cdef Py_ssize_t size = numbers.length * numbers.field.width
    cdef Buffer data
    if numbers.shared is None:
        move_gap(numbers, numbers.length)
        if numbers.items == <uint8_t*>numbers.first_items:
            data = new_buffer(size)
            memcpy(<void*>data.start, numbers.items, size)
        else:
            data = buffer_over(numbers.items, size, None)
            numbers.items = NULL
        share_items(numbers, data)
    return numbers.shared


cdef inline int reserve(Repeated items, Py_ssize_t extra) except -1:
    """Make the items our own to change, with room for `extra` more."""
    if items.shared is not None or items.capacity - items.length < extra:
        reallocate(items, items.length + max(extra, items.length // 2 + 4))
    return 0


cdef int reallocate(Repeated items, Py_ssize_t capacity) except -1:
    cdef int width = items.field.width
    cdef Py_ssize_t tail = items.length - items.gap
    require_unchanged(items.shared)
    cdef uint8_t* storage = <uint8_t*>allocate(capacity * width)
    memcpy(storage, items.items, items.gap * width)
    memcpy(storage + (capacity - tail) * width, slot_at(items, items.gap), tail * width)
    free_storage(items)
    items.items, items.capacity, items.shared = storage, capacity, None
    return 0


cdef inline void move_gap(Repeated items, Py_ssize_t index) noexcept:
    cdef int width = items.field.width
    cdef Py_ssize_t room = (items.capacity - items.length) * width
    cdef uint8_t* old = items.items + items.gap * width
    cdef uint8_t* new = items.items + index * width
    if new < old:
        memmove(new + room, new, old - new)
    elif new > old:
        memmove(old, old + room, new - old)
    items.gap = index


cdef inline uint8_t* claim_slot(Repeated items) noexcept:
    """The first slot of the gap. Like every `push`, it needs `reserve` first."""
    items.gap += 1
    items.length += 1
    return items.items + (items.gap - 1) * items.field.width


cdef inline void push_number(Repeated items, uint64_t bits) noexcept:
    if items.field.width == 4:
        memcpy(claim_slot(items), &bits, 4)
    else:
        memcpy(claim_slot(items), &bits, 8)


cdef inline void push_pointer(Repeated items, void* pointer) noexcept:
    (<void**>claim_slot(items))[0] = pointer


cdef inline void push_text(Repeated items, object text) noexcept:
    Py_INCREF(text)
    push_pointer(items, <PyObject*>text)


cdef inline void push_message(Repeated items, Message child) noexcept:
    # A message that was never in the list's bytes lends its own span as its cell.
    attach(child, items, &child.span, items.field, True)
    push_pointer(items, &child.span)


cdef inline int make_room(Repeated items, Py_ssize_t index, Py_ssize_t extra) except -1:
    """Prepare to push `extra` items at `index`, or at the end if that comes first."""
    open_list(items)
    reserve(items, extra)
    touch(items)
    move_gap(items, min(index, items.length))
    return 0


cdef inline object insert_value(Repeated items, Py_ssize_t index, object value, int dict_levels=0):
    """Check `value` and insert it. That may run any code, so the list is looked at only afterwards."""
    cdef FieldInfo* field = items.field
    cdef uint64_t bits
    if field.kind == MESSAGE:
        value = message_from(field, value, dict_levels)
        make_room(items, index, 1)
        push_message(items, <Message>value)
    elif field.wire_type == DELIMITED:
        value = checked_text(field, value)
        make_room(items, index, 1)
        push_text(items, value)
    else:
        bits = number_bits(field, value)
        make_room(items, index, 1)
        push_number(items, bits)
    return value


cdef inline void release_items(Repeated items, Py_ssize_t start, Py_ssize_t stop) noexcept:
    cdef Py_ssize_t i
    if items.field.kind == MESSAGE:
        for i in range(start, stop):
            if cell_at(items, i).value:
                detach(cell_at(items, i).value)
    elif items.field.wire_type == DELIMITED:
        for i in range(start, stop):
            Py_XDECREF((<PyObject**>slot_at(items, i))[0])


cdef int remove_items(Repeated items, Py_ssize_t start, Py_ssize_t stop) except -1:
    make_room(items, stop, 0)
    stop = items.gap
    start = min(start, stop)
    release_items(items, start, stop)
    items.gap = start
    items.length -= stop - start
    return 0


cdef Repeated staged(FieldInfo* field, object values, int dict_levels=0):
    """Check `values` into a list of their own, so that a bad one leaves the real list as it was."""
    cdef Repeated items = new_list(field)
    items.dirty = True
    if type(values) is list or type(values) is tuple:
        reserve(items, len(values))
    elif type(values) is RepeatedScalars and (<Repeated>values).field.kind == field.kind:
        copy_scalars(items, <Repeated>values)
        return items
    elif is_array(values):
        values = values.tolist()
    if field.kind == MESSAGE:
        stage_messages(items, values, dict_levels)
    else:
        for value in values:
            insert_value(items, PY_SSIZE_T_MAX, value)
    return items


cdef int copy_scalars(Repeated empty, Repeated source) except -1:
    cdef Py_ssize_t i
    if source.field.wire_type != DELIMITED and source.length > LONG:
        share_items(empty, shared_items(source))
        return 0
    open_list(source)
    reserve(empty, source.length)
    for i in range(source.length):
        if source.field.wire_type == DELIMITED:
            push_text(empty, item_at(source, i))
        else:
            push_number(empty, bits_at(source, i))
    return 0


cdef int insert_all(Repeated items, Py_ssize_t index, Repeated incoming) except -1:
    """Move the items of a staged list in."""
    cdef Py_ssize_t count = incoming.length, i
    cdef int width = items.field.width
    if items.length == 0 and count > LONG and items.field.wire_type != DELIMITED:
        make_room(items, 0, 0)
        share_items(items, shared_items(incoming))
        return 0
    require_unchanged(incoming.shared)
    make_room(items, index, count)
    if items.field.kind == MESSAGE:
        if incoming.block:
            take_block(items, incoming)
        for i in range(count):
            if cell_at(incoming, i).value:
                (<Part>cell_at(incoming, i).value).parent = <PyObject*>items
    memcpy(items.items + items.gap * width, incoming.items, count * width)
    items.gap += count
    items.length += count
    incoming.length = incoming.gap = 0
    return 0


cdef inline int append_all(Repeated items, Repeated incoming) except -1:
    return insert_all(items, PY_SSIZE_T_MAX, incoming)
