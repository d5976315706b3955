cdef enum:
    SHORT_TEXT = 16
    RECENT_SLOTS = 512
    SMALL_PAYLOAD = 1024  # up to here, copying bytes is cheaper than sharing them


cdef struct RecentText:
    uint64_t head
    uint64_t tail
    Py_ssize_t size
    PyObject* text

# Operator types and attribute names recur all through a graph. One table each for str and bytes.
cdef RecentText[2][RECENT_SLOTS] recent_texts


cdef inline object text_object(Kind kind, const uint8_t* start, Py_ssize_t size):
    if size > SHORT_TEXT:
        return new_text(kind, start, size)
    # Two loads that may overlap cover every byte.
    cdef uint64_t head = 0, tail = 0
    cdef int width = 8 if size >= 8 else 4
    if size >= 4:
        head, tail = load_number(start, width), load_number(start + size - width, width)
    elif size:
        head = start[0] | start[size >> 1] << 8 | start[size - 1] << 16
    cdef uint64_t mixed = (head ^ tail << 7 ^ tail >> 29) * 0x9E3779B97F4A7C15ULL
    cdef RecentText* slot = &recent_texts[kind == BYTES][(mixed >> 40) % RECENT_SLOTS]
    if not slot.text or slot.head != head or slot.tail != tail or slot.size != size:
        text = new_text(kind, start, size)
        Py_INCREF(text)
        Py_XDECREF(slot.text)
        slot[0] = RecentText(head, tail, size, <PyObject*>text)
    return <object>slot.text


cdef extern from *:
    """
    /* NULL with no error set where the bytes are not UTF-8. Raising would allocate an exception,
       which can start the garbage collector. */
    static PyObject* decode_or_null(const char* start, Py_ssize_t size) {
        int collecting = PyGC_Disable();
        PyObject* text = PyUnicode_DecodeUTF8(start, size, NULL);
        if (!text) PyErr_Clear();
        if (collecting) PyGC_Enable();
        return text;
    }
    """
    PyObject* decode_or_null(const char* start, Py_ssize_t size)
    bint PyUnicode_IS_ASCII(object text)
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 largest)
    uint8_t* PyUnicode_1BYTE_DATA(object text)


cdef inline bint is_ascii(const uint8_t* start, Py_ssize_t size) noexcept:
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    if size < 8:
        for i in range(size):
            bits |= start[i]
    else:
        bits = load_number(start + size - 8, 8)
        for i in range(size // 8):
            bits |= load_number(start + 8 * i, 8)
    return not bits & 0x8080808080808080ULL


cdef inline object new_text(Kind kind, const uint8_t* start, Py_ssize_t size):
    if kind == STRING and size > 1 and is_ascii(start, size):
        text = PyUnicode_New(size, 127)
        memcpy(PyUnicode_1BYTE_DATA(text), start, size)
        return text
    cdef PyObject* decoded = decode_or_null(<char*>start, size) if kind == STRING else NULL
    if not decoded:
        return PyBytes_FromStringAndSize(<char*>start, size)
    text = <object>decoded
    Py_DECREF(text)
    return text


cdef inline const uint8_t* text_bytes(object text, Py_ssize_t* size) except NULL:
    if type(text) is bytes:
        size[0] = PyBytes_GET_SIZE(text)
        return <uint8_t*>PyBytes_AS_STRING(text)
    return <uint8_t*>PyUnicode_AsUTF8AndSize(text, size)


cdef inline object checked_text(FieldInfo* field, object value):
    """The exact `str` or `bytes` that a field stores for `value`."""
    if field.kind == STRING and isinstance(value, str):
        text = value if type(value) is str else str.__str__(value)
        return text if PyUnicode_IS_ASCII(text) else checked_utf8(field, text)
    if not isinstance(value, bytes):
        raise wrong_type(field, "a str" if field.kind == STRING else "bytes", value)
    if field.kind == STRING:
        return checked_utf8(field, value)
    return value if type(value) is bytes else bytes(memoryview(value))


cdef str checked_utf8(FieldInfo* field, object text):
    """Refuse lone surrogates now and not at the save, and the bytes of a name that a file had wrong."""
    cdef Py_ssize_t size
    try:
        if isinstance(text, bytes):
            return PyUnicode_DecodeUTF8(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text), NULL)
        text_bytes(text, &size)
        return text
    except UnicodeError as cause:
        error = (UndecodableError if isinstance(text, bytes) else UnencodableError)(*cause.args)
        error.reason = f"{label(field)} takes UTF-8 text, found {quoted(text[:80])}."
        raise error from None


class UndecodableError(UnicodeDecodeError, EncodeError):
    """Also the error that protobuf raises, as is the next."""

    def __str__(self):
        return self.reason


class UnencodableError(UnicodeEncodeError, EncodeError):
    def __str__(self):
        return self.reason


cdef inline object number_object(Kind kind, uint64_t bits):
    cdef float single
    cdef double wide
    if kind == INT64:
        return <int64_t>bits
    if kind == FLOAT:
        memcpy(&single, &bits, 4)
        return single
    if kind == DOUBLE:
        memcpy(&wide, &bits, 8)
        return wide
    if kind == UINT64:
        return bits
    return <int32_t>bits


cdef inline uint64_t normalized(Kind kind, uint64_t bits) noexcept:
    """protobuf cuts a 32-bit integer to size, and writes it with its sign extended."""
    return <uint64_t><int64_t><int32_t>bits if kind == INT32 or kind == ENUM else bits


cdef inline object item_object(FieldInfo* field, Record* item):
    if field.wire_type == DELIMITED:
        return text_object(field.kind, item.payload, item.value)
    return number_object(field.kind, item.value)


cdef inline uint64_t number_bits(FieldInfo* field, object value) except? 1:
    return integer_bits(field, value) if field.wire_type == VARINT else float_bits(field, value)


cdef inline uint64_t float_bits(FieldInfo* field, object value) except? 1:
    if type(value) is not float and type(value) is not int:
        if is_array(value) or not (hasattr(value, "__float__") or hasattr(value, "__index__")):
            raise wrong_type(field, "a float", value)
    cdef double wide = PyFloat_AsDouble(value)
    cdef float single = <float>wide
    return load_number(<uint8_t*>&single, 4) if field.kind == FLOAT else load_number(<uint8_t*>&wide, 8)


cdef inline uint64_t integer_bits(FieldInfo* field, object value) except? 1:
    if type(value) is not int:
        if field.kind == ENUM and isinstance(value, str):
            return (<Field>field.field).enum.Value(value)
        if type(value) is bool or not hasattr(value, "__index__"):
            raise wrong_type(field, "an int", value)
        value = PyNumber_Index(value)
    cdef int overflow
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if field.kind == UINT64:
        if overflow > 0 and value.bit_length() == 64:
            return value
        overflow |= number < 0
    elif field.kind == INT32:
        overflow |= not INT32_MIN <= number <= INT32_MAX
    elif field.kind == ENUM:
        overflow |= not is_member(field, number)
    if overflow:
        raise ValueError(f"{value} is out of range for {label(field)} ({(<Field>field.field).kind})")
    return number


cdef bint is_array(object value) except -1:
    # By name, so that the core does not import NumPy.
    return type(value).__name__ == "ndarray"


cdef object wrong_type(FieldInfo* field, str expected, object value):
    return TypeError(f"{label(field)} takes {expected}, found {full_name(type(value))}")


cdef str full_name(object cls):
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
