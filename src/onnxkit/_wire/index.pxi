# Questions about all the messages of a long list, answered from their bytes with no object for each.

cdef enum:
    NOWHERE = -1
    SHELF = 1 << 16  # bytes of copied text that are allocated at a time

# Random, so that no file can be made to fill one run of slots.
cdef uint64_t hash_seed = int.from_bytes(os.urandom(8), "little")


cdef inline uint64_t stirred(uint64_t state) noexcept:
    state *= 0x9E3779B97F4A7C15ULL
    return (state ^ state >> 32) * 0xD6E8FEB86659FD93ULL


cdef inline uint32_t hash_of(const uint8_t* start, Py_ssize_t size) noexcept:
    cdef uint64_t state = hash_seed + size, tail = 0
    while size >= 8:
        state = stirred(state ^ load_number(start, 8))
        start, size = start + 8, size - 8
    while size:
        size -= 1
        tail = tail << 8 | start[size]
    return stirred(state ^ tail) >> 32


cdef struct Slot:
    uint32_t hash
    uint32_t number  # plus one; zero in a free slot


cdef struct Text:
    const uint8_t* start
    Py_ssize_t size


@cython.final
@cython.no_gc
@cython.internal
cdef class Interned:
    """Numbers distinct byte strings from 0, as they come."""

    cdef Growing texts
    cdef Buffer lender  # Strings that lie in here are not copied.
    cdef list shelves  # hold the copies of the others
    cdef uint8_t* shelf  # the last, which is filled from its end
    cdef Py_ssize_t room
    cdef Slot* slots
    cdef Py_ssize_t slot_count, count

    def __cinit__(self, Repeated source):
        """Expect about one string for each item of `source`."""
        self.texts, self.shelves = Growing(), []
        self.lender = None if is_mapped(source) else source.buffer  # a file may change
        self.resize(source.length * 3 // 2 + 16)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef inline Text text(self, Py_ssize_t number) noexcept:
        return (<Text*>self.texts.start)[number]

    cdef inline bint is_text(self, Py_ssize_t number, const uint8_t* start, Py_ssize_t size) noexcept:
        cdef Text known = self.text(number)
        return known.size == size and (not size or memcmp(known.start, start, size) == 0)

    cdef inline Slot* slot_for(self, const uint8_t* start, Py_ssize_t size, uint32_t hash) noexcept:
        cdef Slot* slot = self.first_slot(hash)
        while slot.number and not (slot.hash == hash and self.is_text(slot.number - 1, start, size)):
            slot = self.next_slot(slot)
        return slot

    cdef inline Slot* first_slot(self, uint64_t hash) noexcept:
        return self.slots + (hash * <uint64_t>self.slot_count >> 32)

    cdef inline Slot* next_slot(self, Slot* slot) noexcept:
        return slot + 1 if slot + 1 < self.slots + self.slot_count else self.slots

    cdef Py_ssize_t find(self, const uint8_t* start, Py_ssize_t size) noexcept:
        return <Py_ssize_t>self.slot_for(start, size, hash_of(start, size)).number - 1

    cdef Py_ssize_t add(self, const uint8_t* start, Py_ssize_t size) except -1:
        if self.count and self.is_text(self.count - 1, start, size):  # A node mostly reads the one before.
            return self.count - 1
        cdef uint32_t hash = hash_of(start, size)
        cdef Slot* slot = self.slot_for(start, size, hash)
        if slot.number:
            return slot.number - 1
        cdef Text text = Text(self.lasting(start, size), size)
        self.texts.add_bytes(&text, sizeof(text))
        self.count += 1
        slot[0] = Slot(hash, <uint32_t>self.count)
        if self.count * 4 > self.slot_count * 3:
            self.resize(2 * self.slot_count)
        return self.count - 1

    cdef inline const uint8_t* lasting(self, const uint8_t* start, Py_ssize_t size) except NULL:
        if self.lender is not None and <size_t>start - <size_t>self.lender.start < <size_t>self.lender.size:
            return start
        cdef Buffer shelf
        if size >= self.room:
            shelf = new_buffer(size + min(self.texts.size, SHELF) + 256)
            self.shelves.append(shelf)
            self.shelf, self.room = <uint8_t*>shelf.start, shelf.size
        self.room -= size
        return <uint8_t*>memcpy(self.shelf + self.room, start, size)

    cdef int resize(self, Py_ssize_t slot_count) except -1:
        if slot_count > INT32_MAX:
            raise MemoryError()
        cdef Slot* old = self.slots
        cdef Slot* slot
        cdef Py_ssize_t old_count = self.slot_count, i
        self.slots = <Slot*>allocate_zeros(slot_count, sizeof(Slot))
        self.slot_count = slot_count
        for i in range(old_count):
            if old[i].number:
                slot = self.first_slot(old[i].hash)
                while slot.number:
                    slot = self.next_slot(slot)
                slot[0] = old[i]
        PyMem_Free(old)
        return 0


cdef inline bint read_item(
    Repeated items, Py_ssize_t index, uint32_t fields, Growing scratch, Cell* span
) except -1:
    """Find bytes that hold these fields of an item. False if a changed one has large messages in them."""
    cdef Cell* cell = cell_at(items, index)
    if not cell.value:
        span[0] = cell[0]
        return True
    cdef Message message = <Message>cell.value
    if message.dirty:
        return encode_fields(message, fields, scratch, span)
    if message.buffer is not items.buffer:
        require_unchanged(message.buffer)
    span[0] = message.span
    return True


cdef bint encode_fields(Message message, uint32_t fields, Growing scratch, Cell* span) except -1:
    cdef FieldInfo* field
    cdef Writer writer
    cdef int i
    scratch.size = 0
    for i in range(message.info.count):
        field = message.info.fields[i]
        if not (fields & field.bit and has_content(message, field)):
            continue
        start_writer(&writer, NULL, 0)
        writer.limit = SMALL_PAYLOAD if field.kind == MESSAGE else PY_SSIZE_T_MAX
        write_field(&writer, message, field)
        if writer.has_holes or has_stopped(&writer):
            return False
        start_writer(&writer, scratch.extend(writer.total), writer.total)
        write_field(&writer, message, field)
    span[0] = Cell(scratch.start, scratch.size, NULL)
    return True


cdef FieldInfo* names_field(RepeatedMessages messages, object name) except NULL:
    cdef FieldInfo* field = field_named(messages.field.target, name)
    if field.kind != STRING or not field.repeated:
        raise TypeError(f"{label(field)} is not a list of strings")
    return field


def first_alike(RepeatedMessages messages not None, *field_names, blanks_of=()):
    cdef ClassInfo* info = messages.field.target
    cdef uint32_t fields = 0, blanks = 0
    for name in field_names:
        fields |= field_named(info, name).bit
    for name in blanks_of:
        blanks |= names_field(messages, name).bit
    cdef Interned keys = Interned(messages)
    cdef Growing key = Growing(), scratch = Growing()
    cdef list firsts = [], positions = []
    cdef Py_ssize_t index, number
    cdef Cell span
    prepare_to_read(messages)
    for index in range(messages.length):
        is_small = read_item(messages, index, fields | blanks, scratch, &span)
        if is_small and make_key(key, info, &span, fields, blanks):
            number = keys.add(key.start, key.size)
            if number == len(firsts):
                firsts.append(index)
            positions.append(firsts[number])
        else:
            positions.append(index)
    return positions


def repeats(RepeatedMessages messages not None, field_name):
    cdef FieldInfo* field = field_named(messages.field.target, field_name)
    if field.kind != STRING or field.repeated:
        raise TypeError(f"{label(field)} is not a string")
    cdef Interned texts = Interned(messages)
    cdef Growing scratch = Growing(), firsts = Growing(), found = Growing()
    cdef Py_ssize_t index, number
    cdef Cell span
    cdef Cursor cursor
    cdef Record record
    cdef Text text
    prepare_to_read(messages)
    for index in range(messages.length):
        read_item(messages, index, field.bit, scratch, &span)
        cursor, text = cursor_over(field, span.start, span.size), Text(NULL, 0)
        while next_item(&cursor, &record):
            text = Text(record.payload, record.value)
        if not text.size:
            continue
        number = texts.add(text.start, text.size)
        if number == firsts.count():
            firsts.add_number(index)
        else:
            found.add_number(firsts.numbers()[number])
            found.add_number(index)
    return [(found.numbers()[index], found.numbers()[index + 1]) for index in range(0, found.count(), 2)]


cdef inline bint make_key(Growing key, ClassInfo* info, Cell* span, uint32_t fields, uint32_t blanks) except -1:
    """The records of lists and messages as they come, then the scalars in the order of their fields."""
    cdef Record[FIELD_LIMIT] scalars
    cdef const uint8_t* at = span.start
    cdef const uint8_t* end = at + span.size
    cdef const uint8_t* start
    cdef uint32_t filled = 0
    cdef Py_ssize_t in_messages = 0
    cdef Record record
    cdef FieldInfo* field
    cdef int i = 0
    key.size = 0
    while at < end:
        start, at = at, reread_record(at, end, &record)
        field = field_for(info, &record)
        if not field:
            continue
        filled &= ~field.rivals
        if blanks & field.bit:
            key.extend(1)[0] = (BLANK_NAME if record.value == 0 else NAME) | field.index
        elif not fields & field.bit:
            continue
        elif holds_child(field):
            in_messages += at - start if field.kind == MESSAGE else 0
            if in_messages > SMALL_PAYLOAD:
                return False
            key.extend(1)[0] = RECORD
            key.add_bytes(start, at - start)
        else:
            scalars[field.index] = record
            filled = filled | field.bit if record.value else filled & ~field.bit
    while filled:
        if filled & 1:
            key.extend(1)[0] = SCALAR | i
            key.add_bytes(&scalars[i].value, 8)
            if info.fields[i].wire_type == DELIMITED:
                key.add_bytes(scalars[i].payload, scalars[i].value)
        filled >>= 1
        i += 1
    return True


cdef enum:  # The byte that starts each part of a key. Its low bits hold the index of the field.
    RECORD = 0x00
    SCALAR = 0x40
    NAME = 0x80
    BLANK_NAME = 0xC0


@cython.final
@cython.no_gc
@cython.internal
cdef class NameLists:
    """A list of the numbers of names for each message, end to end."""

    cdef Growing names, bounds

    def __cinit__(self):
        self.names, self.bounds = Growing(), Growing()
        self.bounds.add_number(0)

    cdef inline Py_ssize_t bound(self, Py_ssize_t position) noexcept:
        return self.bounds.numbers()[position]

    cdef inline Py_ssize_t name(self, Py_ssize_t index) noexcept:
        return self.names.numbers()[index]

    cdef list as_tuples(self, list texts):
        cdef list tuples = []
        cdef Py_ssize_t position, start, i
        for position in range(self.bounds.count() - 1):
            start = self.bound(position)
            names = PyTuple_New(self.bound(position + 1) - start)
            for i in range(self.bound(position + 1) - start):
                text = texts[self.name(start + i)]
                Py_INCREF(text)
                PyTuple_SET_ITEM(names, i, text)
            tuples.append(names)
        return tuples


cdef struct Uses:
    Number first_writer
    Number last_writer
    Number first_reader


@cython.final
@cython.no_gc
cdef class Links:
    cdef Interned names  # The empty name is number 0, and counts as neither read nor written.
    cdef NameLists read, written
    cdef Uses* uses
    cdef Py_ssize_t length
    cdef list texts
    cdef readonly bint is_sorted

    def __cinit__(self, RepeatedMessages messages not None, reads, writes, also_read):
        cdef FieldInfo* read_field = names_field(messages, reads)
        cdef FieldInfo* written_field = names_field(messages, writes)
        cdef dict further = {position: list(map(utf8, names)) for position, names in also_read.items()}
        cdef Growing scratch = Growing()
        cdef Py_ssize_t index
        cdef Cell span
        cdef bytes name
        self.names, self.read, self.written = Interned(messages), NameLists(), NameLists()
        self.names.add(<uint8_t*>"", 0)
        prepare_to_read(messages)
        self.length = messages.length
        for index in range(self.length):
            read_item(messages, index, read_field.bit | written_field.bit, scratch, &span)
            self.add_names(&span, read_field, written_field)
            if further and index in further:
                for name in <list>further[index]:
                    self.read.names.add_number(self.names.add(<uint8_t*>PyBytes_AS_STRING(name), len(name)))
            self.read.bounds.add_number(self.read.names.count())
            self.written.bounds.add_number(self.written.names.count())
        self.find_uses()

    def __dealloc__(self):
        PyMem_Free(self.uses)

    cdef inline int add_names(self, Cell* span, FieldInfo* read_field, FieldInfo* written_field) except -1:
        cdef const uint8_t* at = span.start
        cdef const uint8_t* end = at + span.size
        cdef Record record
        cdef FieldInfo* field
        while at < end:
            at = reread_record(at, end, &record)
            field = field_for(read_field.owner, &record)
            if field == read_field:
                self.read.names.add_number(self.names.add(record.payload, record.value))
            elif field == written_field:
                self.written.names.add_number(self.names.add(record.payload, record.value))
        return 0

    cdef int find_uses(self) except -1:
        cdef Py_ssize_t position, i
        cdef Uses* uses
        self.uses = <Uses*>allocate(self.names.count * sizeof(Uses))
        for i in range(self.names.count):
            self.uses[i] = Uses(NOWHERE, NOWHERE, NOWHERE)
        self.is_sorted = True
        for position in range(self.length):
            for i in range(self.read.bound(position), self.read.bound(position + 1)):
                uses = &self.uses[self.read.name(i)]
                if uses != self.uses and uses.first_reader == NOWHERE:
                    uses.first_reader = position
            for i in range(self.written.bound(position), self.written.bound(position + 1)):
                uses = &self.uses[self.written.name(i)]
                if uses != self.uses:
                    uses.last_writer = position
                    if uses.first_writer == NOWHERE:
                        uses.first_writer = position
                    if uses.first_reader != NOWHERE:
                        self.is_sorted = False
        return 0

    cdef Py_ssize_t number_of(self, object name) except -1:
        """0 for a name that does not occur."""
        cdef bytes text = utf8(name)
        return max(self.names.find(<uint8_t*>PyBytes_AS_STRING(text), len(text)), 0)

    cdef object text_of(self, Py_ssize_t number):
        cdef Text text = self.names.text(number)
        return new_text(STRING, text.start, text.size)

    cdef list all_texts(self):
        cdef Py_ssize_t number
        if self.texts is None:
            self.texts = [self.text_of(number) for number in range(self.names.count)]
        return self.texts

    cdef bytearray marks(self, object names):
        """A byte for each name, set for these and for the empty one."""
        cdef bytearray marks = bytearray(self.names.count)
        marks[0] = True
        for name in names:
            marks[self.number_of(name)] = True
        return marks

    def reads(self):
        return self.read.as_tuples(self.all_texts())

    def writes(self):
        return self.written.as_tuples(self.all_texts())

    def writer_of(self, name):
        cdef Py_ssize_t position = self.uses[self.number_of(name)].last_writer
        return None if position == NOWHERE else position

    def is_read(self, name):
        return self.uses[self.number_of(name)].first_reader != NOWHERE

    def early_reads(self, given=()):
        cdef bytearray is_given = self.marks(given)
        cdef list found = []
        cdef Py_ssize_t position, i, name
        for position in range(self.length):
            for i in range(self.read.bound(position), self.read.bound(position + 1)):
                name = self.read.name(i)
                if not (0 <= self.uses[name].first_writer < position or is_given[name]):
                    found.append((position, self.text_of(name)))
        return found

    def second_writes(self, given=()):
        cdef bytearray is_written = self.marks(given)
        cdef list found = []
        cdef Py_ssize_t position, i, name
        for position in range(self.length):
            for i in range(self.written.bound(position), self.written.bound(position + 1)):
                name = self.written.name(i)
                if name and is_written[name]:
                    found.append((position, self.text_of(name)))
                is_written[name] = True
        return found

    def unread(self, wanted=()):
        cdef bytearray is_wanted = self.marks(wanted)
        cdef list found = []
        cdef Py_ssize_t position, i, name
        for position in range(self.length):
            for i in range(self.written.bound(position), self.written.bound(position + 1)):
                name = self.written.name(i)
                if name and (self.uses[name].first_reader != NOWHERE or is_wanted[name]):
                    break
            else:
                found.append(position)
        return found


cdef bytes utf8(object name):
    """A name that is not UTF-8 is `bytes` already. One with a surrogate is in no message."""
    return <bytes>name if type(name) is bytes else name.encode("utf-8", "surrogatepass")
