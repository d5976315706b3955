"""Rules for sparse tensors. Their indices are read, and their values are not."""

from onnxkit._proto import SparseTensorProto, TensorProto
from onnxkit._tensors import DTYPES, data_fault, np, to_array
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._validation.tensors import check_tensor
from onnxkit._wording import counted, quoted

_BEYOND_INT64 = 2**63


def check_sparse_tensor(sparse: SparseTensorProto, context: Context) -> None:
    report = context.report
    label = f"sparse tensor {quoted(sparse.values.name)}" if sparse.values.name else "a sparse tensor"
    subject = label[0].upper() + label[1:]
    if not sparse.HasField("values"):
        report.add(codes.MISSING_FIELD, sparse, f"{subject} has no values.")
        return
    faults_before = report.size
    for part in ("values", "indices"):
        if sparse.HasField(part):
            check_tensor(getattr(sparse, part), context, f"The {part} tensor of {label}")
    if report.size > faults_before:
        return

    external = sparse.indices.data_location == TensorProto.EXTERNAL
    if fault := _layout_fault(sparse) or (None if external else _index_fault(sparse)):
        report.add(codes.INVALID_SPARSE_TENSOR, sparse, f"{subject} {fault}.")
    elif external and context.options.data_files:
        message = f"{subject} has its indices in a data file, so their range and order were not checked."
        report.add(codes.UNCHECKED_DATA, sparse, message)


def _layout_fault(sparse: SparseTensorProto) -> str | None:
    shape, indices = list(sparse.dims), sparse.indices
    if not shape or min(shape) < 1:
        return f"has the shape {shape}, but needs one or more dimensions, all positive"
    if len(sparse.values.dims) != 1:
        return f"has values of shape {list(sparse.values.dims)}, but they must have one dimension"
    count = sparse.values.dims[0]
    if not sparse.HasField("indices"):
        return f"has {counted(count, 'value')} and no indices" if count else None
    if indices.data_type != TensorProto.INT64:
        return f"has indices of type {DTYPES[indices.data_type].name}, but they must be int64"
    linear, coordinates = [count], [count, len(shape)]
    if list(indices.dims) not in (linear, coordinates):
        return f"has indices of shape {list(indices.dims)}, but its values need {linear} or {coordinates}"
    if indices.HasField("segment"):
        return "has only a segment of its indices"
    if count > _size(shape):
        return f"has {counted(count, 'value')}, more than its shape {shape} has elements"
    return None


def _index_fault(sparse: SparseTensorProto) -> str | None:
    if not sparse.values.dims[0]:
        return None
    if fault := data_fault(sparse.indices):  # `onnx` lets other tensors have too much data.
        return f"has an indices tensor that {fault}"
    shape, indices = list(sparse.dims), to_array(sparse.indices)
    limits = shape if indices.ndim == 2 else [_size(shape)]
    table = indices.reshape(len(indices), -1)
    highest = np.array([limit - 1 for limit in limits], np.int64)
    outside = ((table < 0) | (table > highest)).any(axis=1)
    if outside.any():
        return f"has the index {indices[outside.argmax()].tolist()}, which is outside its shape {shape}"

    steps = np.diff(table, axis=0)
    deciding_steps = steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)]
    unordered = deciding_steps <= 0
    if unordered.any():
        earlier, later = indices[unordered.argmax() :][:2].tolist()
        return f"has the index {later} after {earlier}, but indices must ascend with no repeats"
    return None


def _size(shape: list[int]) -> int:
    """The number of elements, as far as an index can count."""
    size = 1
    for length in shape:
        size = min(size * length, _BEYOND_INT64)
    return size
