@cython.no_gc
cdef class Message(Part):
    cdef ClassInfo* info
    cdef Cell* cells  # NULL until it is opened
    cdef uint32_t present  # singular fields only
    cdef uint32_t scattered  # fields whose records are not all in one place

    def __cinit__(self):
        cdef bint is_latest = latest_class != NULL and <object>latest_class.cls is type(self)
        self.info = latest_class if is_latest else class_info(type(self))

    def __init__(self, /, **fields):
        initialize(self, fields, DEPTH_LIMIT)

    def __dealloc__(self):
        if self.parent:
            detach(<PyObject*>self)
        close_message(self)

    def HasField(self, field_name):
        field = (<dict>self.info.by_name).get(field_name)
        if field is None and oneof_members(self.info, field_name):
            return self.WhichOneof(field_name) is not None
        cdef FieldInfo* info = field_named(self.info, field_name) if field is None else &(<Field>field).info
        if info.repeated:
            raise ValueError(f"{label(info)} is repeated, and has no presence. Test its length.")
        return has_content(self, info)

    def __contains__(self, field_name):
        return self.HasField(field_name)

    def WhichOneof(self, oneof_group):
        cdef uint32_t members = oneof_members(self.info, oneof_group)
        cdef int i
        if not members:
            raise ValueError(f"{class_name(self.info)} has no oneof {oneof_group!r}")
        open_message(self)
        for i in range(self.info.count):
            if self.present & members & self.info.fields[i].bit:
                return (<Field>self.info.fields[i].field).name
        return None

    def ClearField(self, field_name):
        if oneof_members(self.info, field_name):
            field_name = self.WhichOneof(field_name)
            if field_name is None:
                return self.SetInParent()
        cdef FieldInfo* field = field_named(self.info, field_name)
        open_message(self)
        touch(self)
        clear_cell(self, field)

    def Clear(self):
        take_content(self, new_message(self.info))

    def SetInParent(self):
        if self.parent and not self.field.repeated and not has_content(<Message>self.parent, self.field):
            open_message(self)
            touch(self)

    def CopyFrom(self, other_msg):
        if other_msg is not self:
            take_content(self, independent_copy(same_class(self, other_msg, "CopyFrom()")))

    def MergeFrom(self, other_msg):
        merge(self, independent_copy(same_class(self, other_msg, "MergeFrom()")), 0)

    def ByteSize(self):
        return encoded_size(self)

    def SerializeToString(self, *, deterministic=None):
        return encode(self)

    def ParseFromString(self, serialized):
        cdef Message parsed = parse(self.info, frozen(serialized))
        size = parsed.span.size
        take_content(self, parsed)
        return size

    def MergeFromString(self, serialized):
        cdef Message parsed = parse(self.info, frozen(serialized))
        size = parsed.span.size
        if self.cells or self.span.size:  # An unopened, empty message takes the bytes as they are.
            clear_displaced(self, parsed.span.start, parsed.span.size)
        merge(self, parsed, 0)
        return size

    @classmethod
    def FromString(cls, s):
        return parse(class_info(cls), frozen(s))

    def DiscardUnknownFields(self):
        cdef Message message
        self.SetInParent()
        for message in find_unknown(self):
            touch(message)
            fill_cell(unknown_cell(message), NULL, 0, NULL)

    def __copy__(self):
        return copy_message(self, 0)

    def __deepcopy__(self, memo=None):
        return deep_copy(self)

    def __richcmp__(self, other, int operator):
        if (operator != Py_EQ and operator != Py_NE) or not isinstance(other, Message):
            return NotImplemented
        return equal(self, <Message>other) == (operator == Py_EQ)


cdef object construct(object cls, PyObject** arguments, size_t positional, PyObject* names):
    """`cls(**fields)` by the vectorcall protocol, which builds no dict."""
    if PyVectorcall_NARGS(positional):
        raise TypeError(f"{cls.__qualname__}() takes its fields as keywords")
    cdef Message message = new_message(class_info(cls))
    cdef FieldInfo* field
    cdef Py_ssize_t i
    for i in range(len(<tuple>names) if names else 0):
        field = field_named(message.info, (<tuple>names)[i])
        initialize_field(message, field, <object>arguments[i], DEPTH_LIMIT)
    return message


cdef object get_attribute(Message message, object name):
    """`message.name`. A field is told by the address of its interned name, sooner than Python finds it."""
    cdef size_t slot = name_slot(message.info, name)
    if message.info.names[slot]:
        return get_field(message, message.info.named[slot])
    return PyObject_GenericGetAttr(message, name)


cdef uint32_t oneof_members(ClassInfo* info, object name) except? 0:
    cdef int i
    for i in range(info.count):
        if info.fields[i].rivals and (<Field>info.fields[i].field).oneof == name:
            return info.fields[i].rivals | info.fields[i].bit
    return 0


cdef inline Message same_class(Message message, object other, str method):
    if not isinstance(other, Message) or (<Message>other).info != message.info:
        raise wrong_class(method, message.info, other)
    return <Message>other


cdef Buffer frozen(object data):
    """The caller may change anything but `bytes` afterwards, so the rest is copied."""
    return buffer_of(data if type(data) is bytes else bytes(memoryview(data)))


cdef Message parse(ClassInfo* info, Buffer buffer):
    validate(info, buffer)
    return message_over(info, buffer, buffer.start, buffer.size)


def decode(cls, data):
    return parse(class_info(cls), buffer_of(data))


def present_fields(Message message not None):
    cdef int i
    require_readable(message)
    return [
        <Field>message.info.fields[i].field
        for i in range(message.info.count)
        if has_content(message, message.info.fields[i])
    ]


def unknown_fields(Message message not None):
    open_message(message)
    return PyBytes_FromStringAndSize(<char*>unknown_cell(message).start, unknown_cell(message).size)
