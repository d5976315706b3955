# cython: language_level=3, auto_pickle=False, binding=False, boundscheck=False
"""The inner loops of the parser and the printer: nodes, types and numbers. `_lines.pyi` documents them.

The text is read as UTF-8 up to its closing NUL. A reader gives the position after what it has read
and after any spaces, or NULL if the text has something else.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.conversion cimport PyOS_string_to_double
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport isinf
from libc.stdint cimport INT32_MAX, INT64_MAX, UINT64_MAX, uint64_t
from libc.string cimport memcpy, strncmp

NODES, VALUES, NUMBERS = "$%&"

ctypedef const unsigned char* Position

cdef enum:
    LONGEST_SPELLING = 4096  # Longer ones are data, which never repeats.
    EXACT_POWERS = 23  # of ten, in a double

cdef enum Tag:
    NODE = 1 << 3 | 2
    INPUT = 1 << 3 | 2
    OUTPUT = 2 << 3 | 2
    NAME = 3 << 3 | 2
    OP_TYPE = 4 << 3 | 2
    DOMAIN = 7 << 3 | 2
    VALUE_INFO = 13 << 3 | 2
    VALUE_NAME = 1 << 3 | 2


cdef struct Span:
    Position start  # NULL for a part that is absent
    Py_ssize_t size


cdef union Number:
    float single
    double wide
    uint64_t bits


cdef struct Line:
    Span name, domain, op_type, attributes


@cython.final
@cython.internal
cdef class Output:
    cdef bytearray data
    cdef Py_ssize_t size

    def __cinit__(self):
        self.data = bytearray()

    cdef inline int add(self, const void* start, Py_ssize_t size) except -1:
        if self.size + size > len(self.data):
            PyByteArray_Resize(self.data, 2 * (self.size + size))
        memcpy(PyByteArray_AS_STRING(self.data) + self.size, start, size)
        self.size += size
        return 0

    cdef inline int add_text(self, str text) except -1:
        cdef Py_ssize_t size
        cdef const char* start = PyUnicode_AsUTF8AndSize(text, &size)
        return self.add(start, size)

    cdef inline int add_record(self, Tag tag, Span payload) except -1:
        cdef unsigned char[11] header
        cdef size_t rest = payload.size
        cdef int size = 1
        header[0] = tag
        while rest > 0x7F:
            header[size] = rest & 0x7F | 0x80
            rest >>= 7
            size += 1
        header[size] = <unsigned char>rest
        self.add(header, size + 1)
        return self.add(payload.start, payload.size)

    cdef inline Span take(self) noexcept:
        """All so far, which the next addition overwrites."""
        cdef Span span = Span(<Position>PyByteArray_AS_STRING(self.data), self.size)
        self.size = 0
        return span


cdef inline bytes as_bytes(Span span):
    return span.start[: span.size]


cdef inline str as_text(Span span):
    return span.start[: span.size].decode("utf-8")


cdef inline bint starts_word(unsigned char c) noexcept:
    return c'a' <= c <= c'z' or c'A' <= c <= c'Z' or c == c'_'


cdef inline bint is_digit(unsigned char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline Position word_end(Position at) noexcept:
    if starts_word(at[0]):
        while starts_word(at[0]) or is_digit(at[0]):
            at += 1
    return at


cdef inline Position literal_end(Position at) noexcept:
    """Pass over the characters that stand for themselves in a string."""
    while at[0] != c'"' and at[0] != c'\\' and at[0]:
        at += 1
    return at


cdef inline Position skip_spaces(Position at) noexcept:
    while at[0] in b" \n\t\r":
        at += 1
    return at


cdef inline Position read_symbol(Position at, unsigned char symbol) noexcept:
    return skip_spaces(at + 1) if at and at[0] == symbol else NULL


cdef inline Position read_name(Position at, Span* name) noexcept:
    if not at:
        return NULL
    if at[0] == c'"':
        name[0] = Span(at + 1, literal_end(at + 1) - at - 1)
        return read_symbol(name.start + name.size, c'"')
    name[0] = Span(at, word_end(at) - at)
    return skip_spaces(at + name.size) if name.size else NULL


cdef Position read_names(Position at, Output node, Tag tag) except? NULL:
    """Nothing before a comma stands for an omitted name."""
    cdef Span name
    while at:
        if at[0] == c'"' or starts_word(at[0]):
            at = read_name(at, &name)
            node.add_record(tag, name)
        elif at[0] == c',':
            node.add_record(tag, Span(at, 0))
        if not at or at[0] != c',':
            break
        at = skip_spaces(at + 1)
    return at


cdef inline Position read_operator(Position at, Line* line) noexcept:
    if not at or not starts_word(at[0]):
        return NULL
    cdef Position last = at, end = word_end(at)
    while end[0] == c'.' and starts_word(end[1]):
        last, end = end + 1, word_end(end + 1)
    line.domain, line.op_type = Span(at, max(last - at - 1, 0)), Span(last, end - last)
    return skip_spaces(end)


cdef inline Position read_attributes(Position start, Span* attributes) noexcept:
    cdef Position at = start + 1
    while at[0] != c'>':
        if at[0] == c'"':
            at = literal_end(at + 1)
            if at[0] != c'"':
                return NULL
        elif at[0] in b"<(#\0" or at - start > LONGEST_SPELLING:
            return NULL
        at += 1
    attributes[0] = Span(start, at + 1 - start)
    return skip_spaces(at + 1) if at[-1] != c'=' else NULL


cdef inline Position read_tensor_type(Position start, Span* spelling) noexcept:
    cdef Position at = word_end(start)
    if at == start:
        return NULL
    if at[0] == c'[':
        while at[0] != c']':
            if at[0] == c'"':
                at = literal_end(at + 1)
            if at[0] in b"#\\\0" or at - start > LONGEST_SPELLING:
                return NULL
            at += 1
        at += 1
    spelling[0] = Span(start, at - start)
    return skip_spaces(at)


cdef bint[256] IN_NUMBERS = [byte in b"0123456789+-.eEinfa, \n\t\r" for byte in range(256)]


cdef inline Position list_end(Position start) noexcept:
    """The end of the list of numbers that starts at a symbol, or that symbol if none does."""
    cdef Position at = skip_spaces(start + 1)
    if start[0] != c'{' or not (is_digit(at[0]) or at[0] == c'-'):
        return start
    while IN_NUMBERS[at[0]]:
        at += 1
    return at + 1 if at[0] == c'}' else start


@cython.final
@cython.internal
cdef class RunReader:
    """Adds records to `run` for as long as the text is plain, and gives the position where that ends."""

    cdef Output record, outputs, run
    cdef dict encoded
    cdef object encode

    def __cinit__(self, encode):
        self.record, self.outputs, self.run = Output(), Output(), Output()
        self.encoded, self.encode = {}, encode

    cdef Position read_nodes(self, Position at) except NULL:
        cdef Position after = self.read_node(at)
        while after:
            at, after = after, self.read_node(after)
        return at

    cdef Position read_values(self, Position at) except NULL:
        cdef Position after = self.read_value(at)
        while after:
            at, after = after, self.read_value(read_symbol(after, c','))
        return at

    cdef Position read_value(self, Position at) except? NULL:
        cdef Span spelling, name
        at = read_name(read_tensor_type(at, &spelling), &name) if at else NULL
        if not at or at[0] not in b",)>":
            return NULL
        self.record.size = 0
        self.record.add_record(VALUE_NAME, name)
        self.add_encoded(spelling)
        self.run.add_record(VALUE_INFO, self.record.take())
        return at

    cdef Position read_node(self, Position at) except? NULL:
        cdef Line line
        line.name.start = line.attributes.start = NULL
        self.record.size = self.outputs.size = 0
        if at[0] == c'[':
            at = read_symbol(read_name(read_symbol(at, c'['), &line.name), c']')
        at = read_operator(read_symbol(read_names(at, self.outputs, OUTPUT), c'='), &line)
        if at and at[0] == c'<':
            at = read_attributes(at, &line.attributes)
        at = read_symbol(read_names(read_symbol(at, c'('), self.record, INPUT), c')')
        if not at or at[0] in b"<#":  # Attributes may also come last.
            return NULL
        self.add_node(&line)
        return at

    cdef int add_node(self, Line* line) except -1:
        cdef Span outputs = self.outputs.take()
        self.record.add(outputs.start, outputs.size)
        if line.name.start:
            self.record.add_record(NAME, line.name)
        self.record.add_record(OP_TYPE, line.op_type)
        if line.attributes.start:
            self.add_encoded(line.attributes)
        self.record.add_record(DOMAIN, line.domain)
        return self.run.add_record(NODE, self.record.take())

    cdef int add_encoded(self, Span span) except -1:
        spelling = as_bytes(span)
        cdef bytes encoded = self.encoded.get(spelling)
        if encoded is None:
            encoded = self.encoded[spelling] = self.encode(spelling)
        return self.record.add(<char*>encoded, len(encoded))


cdef inline Position token_end(Position at, Position end) noexcept:
    """Pass over a string, a comment, or else one character."""
    if at[0] == c'"':
        at += 1
        while at < end and at[0] != c'"':
            at += 2 if at[0] == c'\\' else 1
    elif at[0] == c'#':
        while at < end and at[0] not in b"\n\r":
            at += 1
    return at + 1


def cut_runs(str text not None, encode):
    cdef Py_ssize_t size
    cdef Position copied = <Position>PyUnicode_AsUTF8AndSize(text, &size)
    cdef Position at = copied, end = copied + size, start
    cdef RunReader reader = RunReader(encode)
    cdef list rest = [], runs = []
    while at < end:
        if at[0] in b"$%&":
            return text, []
        if at[0] not in b"{)>(<,":
            at = token_end(at, end)
            continue
        start, at = at, list_end(at)
        if at != start:
            marker, run = NUMBERS, as_bytes(Span(start, at - start))
        else:
            start = skip_spaces(at + 1)
            if at[0] in b"{)>":  # A node follows the start of a body, or another node.
                marker, at = NODES, reader.read_nodes(start)
            else:
                marker, at = VALUES, reader.read_values(start)
            run = as_bytes(reader.run.take())
        if run:
            rest += as_text(Span(copied, start - copied)), marker
            runs.append(run)
            copied = at
    return "".join([*rest, as_text(Span(copied, end - copied))]) if runs else text, runs


cdef double[EXACT_POWERS] POWERS = [float(10 ** <object>power) for power in range(EXACT_POWERS)]


cdef inline Position read_digits(Position at, uint64_t* number) noexcept:
    """Append them to a number, which is right if it gets no more than 19. No spaces are passed."""
    while is_digit(at[0]):
        number[0] = 10 * number[0] + (at[0] - c'0')
        at += 1
    return at


cdef inline Position read_integer(Position at, uint64_t largest, uint64_t* bits) noexcept:
    cdef bint is_negative = at[0] == c'-' and largest != UINT64_MAX
    cdef Position start = at + is_negative
    cdef uint64_t size = 0
    at = read_digits(start, &size)
    if at - start == 20 and start[0] == c'1' and size >= 10_000_000_000_000_000_000ULL:
        start += 1  # One that had wrapped round would be smaller.
    bits[0] = 0 - size if is_negative else size
    return at if 0 < at - start < 20 and size <= largest + is_negative else NULL


cdef inline Position read_double(Position start, double* value) except? NULL:
    cdef Position first = start + (start[0] == c'-'), at, mark
    cdef uint64_t digits = 0, exponent = 0
    cdef Py_ssize_t power = 0, count
    at = read_digits(first, &digits)
    count = at - first
    if not count:
        if strncmp(<char*>first, "inf", 3) and strncmp(<char*>first, "nan", 3):
            return NULL
        value[0] = float(start[: first + 3 - start])
        return first + 3
    if at[0] == c'.':
        mark, at = at + 1, read_digits(at + 1, &digits)
        count, power = count + (at - mark), mark - at
    if at[0] in b"eE":
        mark = at + 1 + (at[1] in b"+-")
        at = read_digits(mark, &exponent)
        if not 0 < at - mark < 5:
            return NULL
        power += -<Py_ssize_t>exponent if mark[-1] == c'-' else <Py_ssize_t>exponent
    if count > 15 or not -EXACT_POWERS < power < EXACT_POWERS:
        value[0] = PyOS_string_to_double(<char*>start, <char**>&mark, NULL)
        if isinf(value[0]):
            return NULL
        return at
    # Both operands are exact, so the result is rounded only once.
    value[0] = <double>digits * POWERS[power] if power >= 0 else <double>digits / POWERS[-power]
    if first != start:
        value[0] = -value[0]
    return at


cdef inline Position read_float(Position start, float* value, object read_tie) except? NULL:
    cdef double wide = 0
    cdef Position at = read_double(start, &wide)
    value[0] = <float>wide
    if not at or (isinf(value[0]) and not isinf(wide)):
        return NULL
    cdef double other = 2 * wide - value[0]
    if other != wide and <float>other == other:
        value[0] = read_tie(as_text(Span(start, at - start)))
    return at


def read_numbers(bytes text not None, str kind not None, read_tie):
    cdef bint is_float = kind == "float", is_double = kind == "double"
    cdef uint64_t largest = INT32_MAX if kind == "int32" else INT64_MAX if kind == "int64" else UINT64_MAX
    cdef Py_ssize_t width = 4 if is_float or kind == "int32" else 8
    cdef bytearray data = bytearray((text.count(b",") + 1) * width)
    cdef char* into = PyByteArray_AS_STRING(data)
    cdef Position at = read_symbol(text, c'{')
    cdef Number number
    while at:
        if is_float:
            at = read_float(at, &number.single, read_tie)
        else:
            at = read_double(at, &number.wide) if is_double else read_integer(at, largest, &number.bits)
        if not at:
            break
        memcpy(into, &number, width)
        into += width
        at = skip_spaces(at)
        if at[0] == c'}':
            return data
        at = read_symbol(at, c',')
    return None


@cython.final
@cython.internal
cdef class NodeWriter:
    cdef Output lines
    cdef object reserved, print_string

    cdef int add_name(self, object name) except -1:
        if type(name) is not str:
            return self.lines.add_text(self.print_string(name))
        cdef Py_ssize_t size
        cdef Position start = <Position>PyUnicode_AsUTF8AndSize(name, &size)
        if size and word_end(start) == start + size and name not in self.reserved:
            return self.lines.add(start, size)
        if literal_end(start) != start + size:
            return self.lines.add_text(self.print_string(name))
        self.lines.add(b'"', 1)
        self.lines.add(start, size)
        return self.lines.add(b'"', 1)

    cdef int add_names(self, tuple names) except -1:
        cdef Py_ssize_t i
        for i in range(len(names)):
            if i:
                self.lines.add(b", ", 2)
            self.add_name(names[i])
        return 0


def join_nodes(names, calls, str indent not None, reserved, print_string):
    cdef NodeWriter writer = NodeWriter()
    cdef Output lines = Output()
    writer.lines, writer.reserved, writer.print_string = lines, reserved, print_string
    for (name, outputs, inputs), (before, after) in zip(names, calls):
        lines.add_text(indent)
        if name:
            lines.add(b"[", 1)
            writer.add_name(name)
            lines.add(b"] ", 2)
        writer.add_names(outputs)
        lines.add_text(before)
        writer.add_names(inputs)
        lines.add_text(after)
    return as_text(lines.take())
