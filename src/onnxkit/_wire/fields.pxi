cdef enum:
    DEPTH_LIMIT = 100
    FIELD_LIMIT = 32  # in a class, so that a set of fields fits one word
    NUMBER_LIMIT = 65536  # of a declared field, since a class has a table as long as its largest tag
    NAME_SLOTS = 4 * FIELD_LIMIT
    CLASS_LIMIT = 63  # a set of classes fits one word too; the last bit stands for unknown fields

cdef enum Kind:
    INT32, INT64, UINT64, ENUM, FLOAT, DOUBLE, STRING, BYTES, MESSAGE

cdef enum WireType:
    VARINT, FIXED64, DELIMITED, GROUP, GROUP_END, FIXED32

MAX_DEPTH = DEPTH_LIMIT
cdef uint64_t UNKNOWN_FIELDS = (<uint64_t>1) << CLASS_LIMIT

# In the order of `Kind`: the wire type, and the width of an item in a list.
cdef dict KINDS = {
    "int32": (VARINT, 4),
    "int64": (VARINT, 8),
    "uint64": (VARINT, 8),
    "enum": (VARINT, 4),
    "float": (FIXED32, 4),
    "double": (FIXED64, 8),
    "string": (DELIMITED, sizeof(void*)),
    "bytes": (DELIMITED, sizeof(void*)),
    "message": (DELIMITED, sizeof(void*)),
}


cdef struct FieldInfo:
    int number
    int index  # of its cell
    uint32_t bit  # 1 << index
    uint32_t rivals  # the other members of its oneof
    Kind kind
    int wire_type
    int width
    bint repeated
    bint packed
    uint64_t enum_values  # a bit for each
    ClassInfo* owner
    ClassInfo* target
    PyObject* field


cdef struct ClassInfo:
    int count
    FieldInfo* fields[FIELD_LIMIT]
    uint32_t tag_count
    FieldInfo** by_tag  # NULL where the number or the wire type is not ours
    uint64_t bit
    uint64_t reaches  # the classes that it can hold, at any depth
    PyObject* cls
    PyObject* by_name
    # A hash table from the address of each field's name to the field.
    PyObject* names[NAME_SLOTS]
    FieldInfo* named[NAME_SLOTS]


@cython.final
cdef class Field:
    cdef FieldInfo info
    cdef readonly str name, kind, oneof
    cdef readonly int number
    cdef readonly bint repeated, packed
    cdef readonly object enum, message_type

    def __cinit__(
        self, int number, str kind, *,
        bint repeated=False, bint packed=False, oneof=None, enum=None, target=None,
    ):
        if not 0 < number < NUMBER_LIMIT:
            raise ValueError(f"field numbers run from 1 to {NUMBER_LIMIT - 1}")
        self.number = self.info.number = number
        self.repeated = self.info.repeated = repeated
        self.packed = self.info.packed = packed
        self.kind, self.oneof, self.enum, self.message_type = kind, oneof, enum, target
        self.info.wire_type, self.info.width = KINDS[kind]
        self.info.kind = <Kind><int>list(KINDS).index(kind)
        self.info.field = <PyObject*>self
        if enum is not None:
            self.info.enum_values = sum({2 ** value for value in enum.values()})

    def __get__(self, instance, owner):
        if instance is None:
            return self
        return get_field(message_with(instance, &self.info), &self.info)

    def __set__(self, instance, value):
        cdef Message message = message_with(instance, &self.info)
        if self.info.kind != MESSAGE and not self.info.repeated:
            set_scalar(message, &self.info, value)
        # `message.field += items` assigns the list to itself.
        elif not self.info.repeated or value is not get_field(message, &self.info):
            cure = "Use extend(), or assign to [:]" if self.info.repeated else "Use CopyFrom()"
            raise AttributeError(f"{label(&self.info)} cannot be assigned. {cure}.")

    def __delete__(self, instance):
        raise AttributeError(f"{self.name} cannot be deleted. Use ClearField().")

    @classmethod
    def __class_getitem__(cls, item):
        return cls


@cython.final
@cython.internal
cdef class Layout:
    cdef ClassInfo info


cdef extern from *:
    """
    /* What a class statement cannot ask for. It must be set before there is an instance. */
    static void tune_class(PyObject* cls, void* constructor, void* getter) {
        PyTypeObject* type = (PyTypeObject*)cls;
        type->tp_vectorcall = (vectorcallfunc)constructor;
        type->tp_getattro = (getattrofunc)getter;
        Py_TYPE(cls)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
        /* Messages form no cycles, and the garbage collector would triple the time of a large walk. */
        type->tp_flags &= ~Py_TPFLAGS_HAVE_GC;
        type->tp_free = PyObject_Free;
    }
    """
    void tune_class(object cls, void* constructor, void* getter)
    Py_ssize_t PyVectorcall_NARGS(size_t count)


# The C structures point at each other without counting references, so classes live for ever.
cdef list declared = []


def declare(cls, fields):
    if len(declared) == CLASS_LIMIT:
        raise ValueError(f"there is room for {CLASS_LIMIT} message classes")
    if len(fields) > FIELD_LIMIT:
        raise ValueError(f"there is room for {FIELD_LIMIT} fields in a class")
    cdef Layout layout = Layout.__new__(Layout)
    cdef ClassInfo* info = &layout.info
    cdef Field field, other
    by_name = dict(sorted(fields.items(), key=lambda item: item[1].number))
    info.tag_count = 8 * (max([field.number for field in by_name.values()]) + 1)
    info.by_tag = <FieldInfo**>allocate_zeros(info.tag_count, sizeof(FieldInfo*))
    for name, field in by_name.items():
        field.name = sys.intern(name)
        slot = name_slot(info, field.name)
        info.names[slot], info.named[slot] = <PyObject*>field.name, &field.info
        field.info.owner, field.info.index, field.info.bit = info, info.count, (<uint32_t>1) << info.count
        info.fields[info.count] = info.by_tag[field.number << 3 | field.info.wire_type] = &field.info
        if field.repeated:
            info.by_tag[field.number << 3 | DELIMITED] = &field.info
        info.count += 1
    for field in by_name.values():
        for other in by_name.values():
            if field.oneof and other.oneof == field.oneof and other is not field:
                field.info.rivals |= other.info.bit
    info.bit = (<uint64_t>1) << len(declared)
    info.cls, info.by_name = <PyObject*>cls, <PyObject*>by_name
    declared.append((cls, layout, by_name))
    tune_class(cls, <void*>construct, <void*>get_attribute)
    cls._layout, cls._fields = layout, dict(by_name)


def link():
    cdef Field field
    classes = {cls.__qualname__: cls for cls, _, _ in declared}
    references = [field for _, _, by_name in declared for field in by_name.values() if field.kind == "message"]
    for field in references:
        field.message_type = classes.get(field.message_type, field.message_type)
        field.info.target = class_info(field.message_type)
    for _ in declared:  # each round carries `reaches` at least one step further
        for field in references:
            field.info.owner.reaches |= field.info.target.bit | field.info.target.reaches


cdef inline ClassInfo* class_info(object cls) except NULL:
    return &(<Layout?>cls._layout).info


cdef inline FieldInfo* field_for(ClassInfo* info, Record* record) noexcept:
    """The field that a record belongs to, or NULL for an unknown one."""
    cdef FieldInfo* field = info.by_tag[record.tag] if record.tag < info.tag_count else NULL
    if field and field.kind == ENUM and not is_member(field, <int32_t>record.value):
        return NULL
    return field


cdef inline bint is_member(FieldInfo* field, int64_t value) noexcept:
    return 0 <= value < 64 and field.enum_values >> value & 1


cdef inline size_t name_slot(ClassInfo* info, object name) noexcept:
    """The slot that has this very object, or else a free one."""
    cdef size_t slot = (<size_t><PyObject*>name >> 4) % NAME_SLOTS
    while info.names[slot] and info.names[slot] != <PyObject*>name:
        slot = (slot + 1) % NAME_SLOTS
    return slot


cdef FieldInfo* field_named(ClassInfo* info, object name) except NULL:
    cdef size_t slot = name_slot(info, name)
    if info.names[slot]:
        return info.named[slot]
    cdef PyObject* field = PyDict_GetItem(<object>info.by_name, name)
    if field:
        return &(<Field>field).info
    if isinstance(name, bytes):
        return field_named(info, name.decode())
    if not isinstance(name, str):
        raise TypeError(f"expected the name of a field, found {type(name).__name__}")
    raise ValueError(f"{class_name(info)} has no field {quoted(name)}")


cdef str class_name(ClassInfo* info):
    return (<object>info.cls).__qualname__


cdef str label(FieldInfo* field):
    return f"{class_name(field.owner)}.{(<Field>field.field).name}"
