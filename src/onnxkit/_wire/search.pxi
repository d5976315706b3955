cdef uint64_t MALFORMED_TEXT = ~(<uint64_t>0)  # every class may have some


cdef struct Query:
    uint64_t classes  # the bit of the class to find, or UNKNOWN_FIELDS, or MALFORMED_TEXT
    FieldInfo* having


cdef inline bint can_reach(ClassInfo* info, Query* query) noexcept:
    return query.classes & (info.bit | info.reaches | UNKNOWN_FIELDS) != 0


cdef bint bytes_may_match(
    ClassInfo* info, const uint8_t* at, Py_ssize_t size, Query* query, int depth
) except -1:
    cdef const uint8_t* end = at + size
    cdef Record record
    cdef FieldInfo* field
    if query.classes == info.bit and not query.having:
        return True
    require_depth(depth)
    while at < end:
        at = reread_record(at, end, &record)
        field = field_for(info, &record)
        if not field:
            if query.classes == UNKNOWN_FIELDS:
                return True
        elif field == query.having:
            return True
        elif field.kind == STRING and query.classes == MALFORMED_TEXT:
            if not is_utf8(record.payload, record.value):
                return True
        elif field.kind == MESSAGE and can_reach(field.target, query):
            if bytes_may_match(field.target, record.payload, record.value, query, depth + 1):
                return True
    return False


cdef inline bint cell_may_match(ClassInfo* info, Cell* cell, Buffer buffer, Query* query) except -1:
    if cell.value:
        if (<Part>cell.value).dirty:
            return True
        buffer, cell = (<Part>cell.value).buffer, &(<Part>cell.value).span
    if cell.size and not buffer.classes & query.classes:
        return False
    return bytes_may_match(info, cell.start, cell.size, query, 0)


cdef bint list_may_match(Message owner, Cell* cell, Query* query) except -1:
    """The nodes of a graph are searched again and again for what none has, so a list notes its classes."""
    cdef Repeated items = <Repeated>cell.value if cell.value else None
    cdef uint64_t needed = query.classes
    if needed != MALFORMED_TEXT and items is not None and not items.dirty and has_small_messages(items):
        if query.having and query.having.kind == MESSAGE:
            needed |= query.having.target.bit
        if items.buffer.classes & needed != needed or classes_in(items) & needed != needed:
            return False
    return cell_may_match(owner.info, cell, owner.buffer, query)


cdef uint64_t classes_in(Repeated items) except? 0:
    cdef Cursor cursor = cursor_over(items.field, items.span.start, items.span.size)
    cdef Census census = Census(0, 0)
    cdef Record item
    if not items.classes:
        while next_item(&cursor, &item):
            if not scan(items.field.target, item.payload, item.payload + item.value, 0, &census):
                return items.buffer.classes
        items.classes = census.classes
    return items.classes


cdef inline bint is_utf8(const uint8_t* start, Py_ssize_t size) except -1:
    return is_ascii(start, size) or type(new_text(STRING, start, size)) is str


cdef bint matches(Message message, Query* query) except -1:
    if query.classes == UNKNOWN_FIELDS:
        return unknown_cell(message).size > 0
    if query.classes == MALFORMED_TEXT:
        return has_malformed_text(message)
    return query.classes == message.info.bit and (not query.having or has_content(message, query.having))


cdef bint has_malformed_text(Message message) except -1:
    cdef FieldInfo* field
    cdef Repeated texts
    cdef Py_ssize_t index
    cdef int i
    for i in range(message.info.count):
        field = message.info.fields[i]
        if field.kind != STRING or not has_content(message, field):
            continue
        if not field.repeated:
            if not is_utf8(message.cells[i].start, message.cells[i].size):
                return True
            continue
        texts = list_of(message, field)
        open_list(texts)
        for index in range(texts.length):
            if type(item_at(texts, index)) is bytes:
                return True
    return False


cdef int collect(Message message, Query* query, list found, int depth) except -1:
    cdef FieldInfo* field
    cdef Cell* cell
    cdef Repeated items
    cdef Py_ssize_t index
    cdef int i
    require_depth(depth)
    open_message(message)
    if matches(message, query):
        found.append(message)
    for i in range(message.info.count):
        field = message.info.fields[i]
        if field.kind != MESSAGE or not can_reach(field.target, query) or not has_content(message, field):
            continue
        cell = &message.cells[i]
        if not field.repeated:
            if message.scattered & field.bit or cell_may_match(field.target, cell, message.buffer, query):
                collect(child_of(message, field), query, found, depth + 1)
        elif list_may_match(message, cell, query):
            items = list_of(message, field)
            open_list(items)
            for index in range(items.length):
                if cell_may_match(field.target, cell_at(items, index), items.buffer, query):
                    collect(message_at(items, index), query, found, depth + 1)
    return 0


cdef list search(Message root, Query query):
    cdef list found = []
    require_unchanged(root.buffer)
    collect(root, &query, found, 0)
    return found


def find_all(Message root not None, cls, having=None):
    cdef ClassInfo* info = class_info(cls)
    cdef Query query = Query(info.bit, NULL)
    if having is not None:
        query.having = field_named(info, having)
    return search(root, query)


def find_unknown(Message root not None):
    return search(root, Query(UNKNOWN_FIELDS, NULL))


def find_malformed_text(Message root not None):
    return search(root, Query(MALFORMED_TEXT, NULL))


def path_of(Message message not None):
    cdef list steps = []
    cdef Part part = message
    while part.parent:
        name = (<Field>part.field.field).name
        if not part.field.repeated:
            steps.append(name)
        elif isinstance(part, Message):
            steps.append(f"{name}[{position_of(<Repeated>part.parent, part.home)}]")
        part = <Part>part.parent
    return ".".join(reversed(steps))


cdef Py_ssize_t position_of(Repeated items, Cell* cell) noexcept:
    # Paths are mostly asked for in order, so the search starts where the last one ended.
    cdef Py_ssize_t step, index
    for step in range(items.length):
        index = (items.last_found + step) % items.length
        if cell_at(items, index) == cell:
            items.last_found = index
            break
    return items.last_found
