"""Rules for scales, and for the annotations that tie a tensor to its scale and zero point."""

import re
from collections.abc import Iterator

from onnxkit._graph import Node, Place, values_of
from onnxkit._proto import GraphProto, TensorAnnotation, TensorProto
from onnxkit._shapes import NOTHING, Shape, Value
from onnxkit._storage import read_array
from onnxkit._tensors import DTYPES, ElementType, np
from onnxkit._validation import codes
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.inference import LookUp
from onnxkit._validation.names import Namespace
from onnxkit._validation.operators import nodes_where
from onnxkit._wording import printable, quoted
from onnxkit.errors import OnnxkitError

_SCALE, _ZERO_POINT = "SCALE_TENSOR", "ZERO_POINT_TENSOR"
_ROLES = {_SCALE: "scale", _ZERO_POINT: "zero point"}

# The operators whose scales are those of a quantization, unlike those of Resize and the norms.
_QUANTIZED = re.compile(r"^Q[A-Z]|[Qq]uantize|Integer|NBits")
# onnxruntime's operators that lay out and type a weight and its parameters in ways of their own.
_PACKING = re.compile(r"NBits|Bnb4|BlockQuantized|QMoE|DynamicQuantizeLSTM")


def check_scales(scope: Namespace, context: Context) -> None:
    """Calibrating on a mask leaves an infinite scale, which turns every value into zero or NaN."""
    seen = set()
    for subject, place, name in _scales(scope):
        if name not in seen and (stored := scope.constant(name)) is not None:
            seen.add(name)
            if (number := _first_non_finite(values_of(stored), context)) is not None:
                message = f"{subject} has the scale {quoted(name)}, which holds {number}."
                context.report.add(codes.NON_FINITE_SCALE, place, message)


def _scales(scope: Namespace) -> Iterator[tuple[Node | str, Place, str]]:
    for node in nodes_where(scope, scope.calls, lambda op_type: _QUANTIZED.search(printable(op_type))):
        for name, parameter in zip(node.inputs, node.schema.inputs if node.schema else (), strict=False):
            if "scale" in parameter.name.lower():
                yield node, node.place, name
    annotations = scope.body.quantization_annotation if isinstance(scope.body, GraphProto) else []
    for index, annotation in enumerate(annotations):
        for entry in annotation.quant_parameter_tensor_names:
            if entry.key == _SCALE:
                yield _title(annotation), scope.place("quantization_annotation", index), entry.value


def _first_non_finite(tensor: TensorProto, context: Context) -> float | None:
    is_float = tensor.data_type in DTYPES and DTYPES[tensor.data_type].kind == "float"
    if not is_float or (tensor.data_location == TensorProto.EXTERNAL and context.data_path is None):
        return None
    try:
        numbers = read_array(tensor, model_path=context.data_path)
    except (OnnxkitError, OSError):
        return None  # The rules for tensors have reported it.
    finite = np.isfinite(numbers)
    return None if finite.all() else float(numbers.flat[finite.argmin()])


def check_annotations(graph: GraphProto, scope: Namespace, look_up: LookUp, report: Report) -> None:
    if not graph.quantization_annotation:
        return
    packing = nodes_where(scope, scope.calls, lambda op_type: _PACKING.search(printable(op_type)))
    packed = {name for node in packing for name in node.inputs}
    annotated: set[str] = set()
    for index, annotation in enumerate(graph.quantization_annotation):
        place = scope.place("quantization_annotation", index)
        values = (lambda name: NOTHING) if annotation.tensor_name in packed else look_up
        rule = _Annotation(annotation, place, scope, values, report)
        if annotation.tensor_name in annotated:
            rule.add("is not the first of that tensor.")
        annotated.add(annotation.tensor_name)
        rule.check()


def _title(annotation: TensorAnnotation) -> str:
    return f"The quantization annotation of {quoted(annotation.tensor_name)}"


class _Annotation:
    def __init__(
        self, annotation: TensorAnnotation, place: Place, scope: Namespace, look_up: LookUp, report: Report
    ) -> None:
        self.annotation = annotation
        self.place = place
        self.scope = scope
        self.look_up = look_up
        self.report = report

    def add(self, fault: str, kind: codes.Kind = codes.INVALID_QUANTIZATION) -> None:
        self.report.add(kind, self.place, f"{_title(self.annotation)} {fault}")

    def check(self) -> None:
        self._find(self.annotation.tensor_name, "names a tensor that nothing defines.")
        tensor = self.look_up(self.annotation.tensor_name)
        fitting: dict[str, Value] = {}
        for key, name in self._parameters().items():
            role = f"the {_ROLES[key]} {quoted(name)}"
            if self._find(name, f"has {role}, which nothing defines."):
                value = self.look_up(name)
                if fault := _type_fault(key, value, tensor) or _shape_fault(value, tensor):
                    self.add(f"has {role}, which is {value}, but {fault}.")
                else:
                    fitting[key] = value
        scale, zero_point = fitting.get(_SCALE, NOTHING), fitting.get(_ZERO_POINT, NOTHING)
        if _differ(scale.dims, zero_point.dims):
            self.add(f"has a scale of {scale} and a zero point of {zero_point}, but they need one shape.")

    def _parameters(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for entry in self.annotation.quant_parameter_tensor_names:
            if entry.key not in _ROLES:
                hint = self.report.speller.hint(entry.key, _ROLES, among="quantization keys")
                self.add(
                    f"has the key {quoted(entry.key)}, which ONNX does not define.{hint}", codes.TOLERATED
                )
            elif entry.key in names:
                self.add(f"has the key {entry.key} more than once.")
            else:
                names[entry.key] = entry.value
            self.scope.want(entry.value)
        return names

    def _find(self, name: str, fault: str) -> bool:
        if self.scope.sees(name):
            return True
        if not self.scope.is_excused(name):
            _, hint = self.scope.guess(name, len(self.scope.body.node), self.report.speller)
            self.add(fault + hint)
        return False


def _is_quantized(element: ElementType) -> bool:
    return element.kind in ("int", "uint") or (element.kind == "float" and element.bits <= 8)


def _type_fault(key: str, value: Value, tensor: Value) -> str | None:
    if value.kind not in ("tensor", "sparse_tensor", "unknown"):
        return "must be a tensor"
    element, annotated = DTYPES.get(value.dtype), DTYPES.get(tensor.dtype)
    if element is None:
        return None
    if key == _SCALE:
        return None if element.kind == "float" else "a scale must be floating-point"
    # An annotation may also describe a float tensor that is yet to be quantized.
    if annotated is not None and _is_quantized(annotated):
        return None if element is annotated else f"must have the tensor's type, {annotated.name}"
    return None if _is_quantized(element) else "a zero point must have a quantized type"


def _shape_fault(value: Value, tensor: Value) -> str | None:
    shape, whole = value.dims, tensor.dims
    if shape is None or whole is None or not _is_fixed(shape) or set(shape) <= {1}:
        return None
    per_axis = len(shape) == 1 and any(size == shape[0] or not isinstance(size, int) for size in whole)
    per_block = len(shape) == len(whole) and all(map(_counts_blocks, shape, whole))
    if per_axis or per_block:
        return None
    return f"must have one element for the whole of {tensor}, for each index of an axis, or for each block"


def _counts_blocks(blocks: object, size: object) -> bool:
    """Whether some block size cuts an axis into that many blocks, of which the last may be short."""
    if not (isinstance(blocks, int) and isinstance(size, int)) or blocks == size:
        return True
    if not 0 < blocks < size:
        return False
    block_size = -(-size // blocks)
    return -(-size // block_size) == blocks


def _is_fixed(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


def _differ(one: Shape | None, other: Shape | None) -> bool:
    if one is None or other is None or not _is_fixed(one + other):
        return False
    return one != other and not set(one + other) <= {1}
