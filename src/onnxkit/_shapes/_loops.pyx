# cython: language_level=3, auto_pickle=False
"""What the engine does for every node, and for every call of a rule. `_loops.pyi` documents it."""

from cpython.dict cimport PyDict_GetItemWithError, PyDict_SetItem
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New, PyTuple_SET_ITEM

from onnxkit._shapes import expr, values as _values

# As C variables, these are read without a lookup.
cdef object Expr = expr.Expr, INT64_MAX = expr.INT64_MAX, Value = _values.Value, NOTHING = _values.NOTHING
cdef Py_ssize_t MAX_ELEMENTS = _values.MAX_ELEMENTS

cdef enum:  # The fields of a Value.
    DTYPE, DIMS, DATA, KIND

cdef Py_ssize_t MAX_MEMO = 64  # answers of one call; more would only feed the garbage collector
cdef tuple OTHER_FIELDS = Value()[DATA:]
cdef object new_tuple = tuple.__new__


def walk(nodes, values, steps):
    cdef dict calls = steps.calls, stated = steps.stated, memo
    cdef dict by_names = {}  # Only nodes that read the very same values share outputs with new symbols.
    cdef list generated = steps.generated
    cdef tuple names, outputs, inputs, results
    cdef Py_ssize_t position, count
    cdef bint is_usual
    skipped, memoize, version_of = steps.skipped, steps.memoize, steps.opsets.get
    for index, (op_type, domain, attributes, names, outputs) in nodes:
        key = (op_type, domain, version_of("" if domain == "ai.onnx" else domain), attributes, len(outputs))
        call = calls.get(key)
        is_usual = call is not None and not (skipped and index in skipped)
        inputs = PyTuple_New(len(names))
        for position in range(len(names)):
            found = PyDict_GetItemWithError(values, names[position])  # Spares a subclass's slower lookup.
            value = <object>found if found else values[names[position]]
            is_usual &= value is not NOTHING
            put(inputs, position, value)
        if not is_usual:
            call = steps.prepare(index, key, inputs)
            if call is None:
                return index
        if type(call) is tuple:
            results = call
        else:
            memo = call.memo
            results = memo.get(inputs)
            if results is None and by_names:
                results = by_names.get((call, names))
            if results is None:
                count = len(generated)
                results = call.infer(inputs)
                if call.faults:
                    steps.report(index, call)
                elif count < len(generated):
                    by_names[call, names] = results
                else:
                    if len(memo) > MAX_MEMO:
                        memo.clear()
                    memoize(memo, inputs, results)
        for position in range(len(outputs)):
            name, value = outputs[position], results[position]
            if name:
                PyDict_SetItem(values, name, steps.meet(index, name, value) if name in stated else value)
    return None


def types_of(tuple inputs):
    cdef tuple types = PyTuple_New(len(inputs))
    cdef Py_ssize_t position
    for position in range(len(inputs)):
        value = inputs[position]
        put(types, position, field(value, DTYPE) if field(value, KIND) == "tensor" else value)
    return types


def plain_results(result, tuple implied, tuple inputs):
    if len(implied) != 1 or not is_bare_tensor(implied[0]):
        return None
    dtype, dims = field(implied[0], DTYPE), result
    if type(result) is Value:
        if not is_bare_tensor(result) or field(result, DTYPE) not in (0, dtype):
            return None
        dims = field(result, DIMS)
    if type(dims) is not tuple or len(<tuple>dims) > MAX_ELEMENTS:
        return None
    for dim in <tuple>dims:
        if not (0 <= dim <= INT64_MAX if type(dim) is int else type(dim) is Expr and dim.is_plain):
            return None
    # Most outputs are like the first input, and one object for both takes less memory and compares faster.
    first = inputs[0] if inputs else NOTHING
    if is_bare_tensor(first) and field(first, DTYPE) == dtype and field(first, DIMS) == dims:
        return (first,)
    return (new_tuple(Value, (dtype, dims) + OTHER_FIELDS),)


def make_entries(values, set recorded, type_of, make):
    last = proto = None
    for name, value in dict.items(values):
        if value is not last:
            last, proto = value, type_of(value)
        if proto is not None and type(name) is str and name not in recorded:
            yield make(name, proto)


cdef inline object field(object value, Py_ssize_t position):
    return <object>PyTuple_GetItem(value, position)


cdef inline bint is_bare_tensor(object value) except -1:
    return field(value, DATA) is None and field(value, KIND) == "tensor"


cdef inline void put(tuple fresh, Py_ssize_t position, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, position, item)
