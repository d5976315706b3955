# cython: language_level=3, auto_pickle=False
"""What the engine does for every node, and for every call of a rule. `_loops.pyi` documents it."""

from cpython.dict cimport PyDict_GetItemWithError, PyDict_SetItem
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from onnxkit._shapes.expr import INT64_MAX, Expr
from onnxkit._shapes.values import MAX_ELEMENTS, NOTHING, Value

cdef enum:  # The fields of a Value.
    DTYPE, DIMS, DATA, KIND

cdef Py_ssize_t MAX_MEMO = 64  # answers of one call; more would only feed the garbage collector
cdef tuple OTHER_FIELDS = Value()[DATA:]
cdef object new_tuple = tuple.__new__


def walk(nodes, values, steps):
    cdef dict calls = steps.calls, stated = steps.stated, memo
    cdef dict by_names = {}  # Outputs with new symbols are shared only by nodes that read the very same values.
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
        put(types, position, value[DTYPE] if value[KIND] == "tensor" else value)
    return types


def plain_results(result, tuple implied):
    if len(implied) != 1:
        return None
    cdef tuple expected = <tuple>implied[0]
    if expected[KIND] != "tensor":
        return None
    dims = result
    if type(result) is Value:
        dtype, dims, data, kind = (<tuple>result)[:4]
        if kind != "tensor" or data is not None or (dtype and dtype != expected[DTYPE]):
            return None
    if type(dims) is not tuple or len(<tuple>dims) > MAX_ELEMENTS:
        return None
    for dim in <tuple>dims:
        if not (0 <= dim <= INT64_MAX if type(dim) is int else type(dim) is Expr and dim.is_plain):
            return None
    if dims is not result and dtype:
        return (result,)
    return (new_tuple(Value, (expected[DTYPE], dims) + OTHER_FIELDS),)


cdef inline void put(tuple fresh, Py_ssize_t position, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, position, item)
