# cython: language_level=3, auto_pickle=False, binding=False, boundscheck=False
"""The inner loops of the parser and the printer: a node's line. `_lines.pyi` documents them.

The text is read as UTF-8 up to its closing NUL. A reader gives the position after what it has read
and after any spaces, or NULL if the text has something else.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

ctypedef const unsigned char* Position

cdef enum:
    LONGEST_ATTRIBUTES = 4096  # Longer ones are data, which never repeats.

cdef enum Tag:
    NODE = 1 << 3 | 2
    INPUT = 1 << 3 | 2
    OUTPUT = 2 << 3 | 2
    NAME = 3 << 3 | 2
    OP_TYPE = 4 << 3 | 2
    DOMAIN = 7 << 3 | 2


cdef struct Span:
    Position start  # NULL for a part that is absent
    Py_ssize_t size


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


cdef inline Position word_end(Position at) noexcept:
    if starts_word(at[0]):
        while starts_word(at[0]) or c'0' <= at[0] <= c'9':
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
        elif at[0] in b"<(#\0" or at - start > LONGEST_ATTRIBUTES:
            return NULL
        at += 1
    attributes[0] = Span(start, at + 1 - start)
    return skip_spaces(at + 1) if at[-1] != c'=' else NULL


@cython.final
@cython.internal
cdef class NodeReader:
    cdef Output node, outputs, run
    cdef dict attributes
    cdef object encode_attributes

    def __cinit__(self, encode_attributes):
        self.node, self.outputs, self.run = Output(), Output(), Output()
        self.attributes, self.encode_attributes = {}, encode_attributes

    cdef Position read_run(self, Position at) except NULL:
        """Add plain nodes to `run` for as long as there are any."""
        cdef Position after = self.read_node(at)
        while after:
            at, after = after, self.read_node(after)
        return at

    cdef Position read_node(self, Position at) except? NULL:
        cdef Line line
        line.name.start = line.attributes.start = NULL
        self.node.size = self.outputs.size = 0
        if at[0] == c'[':
            at = read_symbol(read_name(read_symbol(at, c'['), &line.name), c']')
        at = read_operator(read_symbol(read_names(at, self.outputs, OUTPUT), c'='), &line)
        if at and at[0] == c'<':
            at = read_attributes(at, &line.attributes)
        at = read_symbol(read_names(read_symbol(at, c'('), self.node, INPUT), c')')
        if not at or at[0] in b"<#":  # Attributes may also come last.
            return NULL
        self.add_node(&line)
        return at

    cdef int add_node(self, Line* line) except -1:
        cdef Span outputs = self.outputs.take()
        cdef bytes encoded
        self.node.add(outputs.start, outputs.size)
        if line.name.start:
            self.node.add_record(NAME, line.name)
        self.node.add_record(OP_TYPE, line.op_type)
        if line.attributes.start:
            spelling = as_bytes(line.attributes)
            encoded = self.attributes.get(spelling)
            if encoded is None:
                encoded = self.attributes[spelling] = self.encode_attributes(spelling)
            self.node.add(<char*>encoded, len(encoded))
        self.node.add_record(DOMAIN, line.domain)
        return self.run.add_record(NODE, self.node.take())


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


def cut_plain_nodes(str text not None, str marker not None, encode_attributes):
    cdef Py_ssize_t size
    cdef Position copied = <Position>PyUnicode_AsUTF8AndSize(text, &size)
    cdef Position at = copied, end = copied + size, start
    cdef unsigned char marker_byte = ord(marker)
    cdef NodeReader reader = NodeReader(encode_attributes)
    cdef list between = [], runs = []
    while at < end:
        if at[0] == marker_byte:
            return text, []
        if at[0] not in b"{)>":  # A node follows the start of a body, or another node.
            at = token_end(at, end)
            continue
        start = skip_spaces(at + 1)
        at = reader.read_run(start)
        if at != start:
            between.append(as_text(Span(copied, start - copied)))
            runs.append(as_bytes(reader.run.take()))
            copied = at
    return marker.join([*between, as_text(Span(copied, end - copied))]) if runs else text, runs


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
