"""Rules for the annotations that tie a tensor to its scale and zero point."""

from collections.abc import Callable

from onnxkit._proto import GraphProto, TensorAnnotation
from onnxkit._shapes import NOTHING, Shape, Value
from onnxkit._tensors import DTYPES, ElementType
from onnxkit._validation import codes
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._wire import rows
from onnxkit._wording import quoted

_SCALE, _ZERO_POINT = "SCALE_TENSOR", "ZERO_POINT_TENSOR"
_ROLES = {_SCALE: "scale", _ZERO_POINT: "zero point"}

# onnxruntime's operators that lay out a weight and its parameters in ways of their own.
_PACKING = ("MatMulNBits", "MatMulBnb4", "GatherBlockQuantized", "QMoE", "DynamicQuantizeLSTM")


def check_annotations(
    graph: GraphProto, scope: Namespace, look_up: Callable[[str], Value], report: Report
) -> None:
    def without_shape(name: str) -> Value:
        return look_up(name)._replace(dims=None)

    annotated: set[str] = set()
    packed = _packed_values(graph) if graph.quantization_annotation else set()
    for annotation in graph.quantization_annotation:
        rule = _Annotation(
            annotation, scope, without_shape if annotation.tensor_name in packed else look_up, report
        )
        if annotation.tensor_name in annotated:
            rule.add("is not the first of that tensor.")
        annotated.add(annotation.tensor_name)
        rule.check()


def _packed_values(graph: GraphProto) -> set[str]:
    nodes = rows(graph.node, "op_type", "input")
    return {name for op_type, inputs in nodes if op_type in _PACKING for name in inputs}


class _Annotation:
    def __init__(
        self, annotation: TensorAnnotation, scope: Namespace, look_up: Callable[[str], Value], report: Report
    ) -> None:
        self.annotation = annotation
        self.scope = scope
        self.look_up = look_up
        self.report = report

    def add(self, fault: str, kind: codes.Kind = codes.INVALID_QUANTIZATION) -> None:
        subject = f"The quantization annotation of {quoted(self.annotation.tensor_name)}"
        self.report.add(kind, self.annotation, f"{subject} {fault}")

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
