"""Rules for the types that a model declares for its values."""

from onnxkit._proto import TensorProto, TypeProto, ValueInfoProto
from onnxkit._tensors import DTYPES
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._validation.tensors import check_element_age
from onnxkit._wording import quoted

_CONTENT_FIELDS = {"sequence_type": "elem_type", "optional_type": "elem_type", "map_type": "value_type"}
_KEY_TYPES = frozenset(
    code for code, row in DTYPES.items() if row.kind in ("int", "uint", "string") and not row.is_packed
)


def check_declaration(value: ValueInfoProto, noun: str, context: Context, *, complete: bool) -> None:
    """Only the inputs and outputs of the main graph must be `complete`, with a type and a rank."""
    subject = f"{noun} {quoted(value.name)}"
    if value.type.WhichOneof("value"):
        _Declaration(value, subject, context).check(complete)
    elif complete:
        context.report.add(codes.MISSING_FIELD, value, f"{subject} has no type.")


class _Declaration:
    def __init__(self, value: ValueInfoProto, subject: str, context: Context) -> None:
        self.value = value
        self.subject = subject
        self.context = context

    def check(self, complete: bool) -> None:
        current = self.value.type
        while (which := current.WhichOneof("value")) in _CONTENT_FIELDS:
            container = getattr(current, which)
            if which == "map_type" and not self._check_key(container.key_type, complete):
                return
            if not container.HasField(_CONTENT_FIELDS[which]):
                self._lacks(f"{_CONTENT_FIELDS[which]} in its {which}", complete)
                return
            # `onnx` asks for the fields of the outermost type alone.
            current, complete = getattr(container, _CONTENT_FIELDS[which]), False
        if which is None:
            self._lacks("type for its contents", complete)
        elif which != "opaque_type":
            self._check_tensor(getattr(current, which), complete)
        elif not current.opaque_type.name:
            self._lacks("name for its opaque type", complete)

    def _check_tensor(self, tensor: TypeProto.Tensor, complete: bool) -> None:
        if not self._check_element(tensor.elem_type, "element type", complete):
            return
        if complete and not tensor.HasField("shape"):
            self._add(codes.INCOMPLETE_TYPE.rejected(), "has no shape, but needs at least a rank")
        elif self.context.thorough:
            lowest = min((dim.dim_value for dim in tensor.shape.dim), default=0)
            if lowest < 0:
                fault = f"has the dimension {lowest}, but a size that is not fixed has a name or no value"
                self._add(codes.TOLERATED, fault, group="negative dimension")

    def _check_key(self, code: int, complete: bool) -> bool:
        if not self._check_element(code, "key type", complete):
            return False
        if code not in _KEY_TYPES:
            fault = f"is a map with {DTYPES[code].name} keys, but keys must be integers or strings"
            self._add(codes.INVALID_TYPE.accepted(), fault)
        return True

    def _check_element(self, code: int, role: str, complete: bool) -> bool:
        if code == TensorProto.UNDEFINED:
            self._lacks(role, complete)
        elif code not in DTYPES:
            self._add(codes.INVALID_TYPE, f"has the {role} {code}, which ONNX does not define")
        else:
            check_element_age(code, self.value, self.subject, self.context)
        return code in DTYPES

    def _lacks(self, what: str, required: bool) -> None:
        self._add(codes.MISSING_FIELD if required else codes.INCOMPLETE_TYPE, f"has no {what}")

    def _add(self, kind: codes.Kind, fault: str, group: str | None = None) -> None:
        self.context.report.add(kind, self.value, f"{self.subject} {fault}.", group=group)
