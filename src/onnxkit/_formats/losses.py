"""What text would lose is refused before anything is written."""

import math

from onnxkit._formats.floats import has_payload
from onnxkit._wire import Message, find_unknown, path_of, present_fields
from onnxkit._wording import quoted
from onnxkit.errors import EncodeError


def cannot_express(format_name: str, what: str, place: str, remedy: str = "") -> EncodeError:
    """The error for something that a format has no way to write."""
    return EncodeError(f"{format_name} cannot express {what}: {place}. {remedy or 'Use the binary format.'}")


def place_of(message: Message, field_name: str = "") -> str:
    """`graph.initializer[3].float_data (in "bias")`."""
    path = ".".join(filter(None, (path_of(message), field_name))) or type(message).__name__
    name = getattr(message, "name", "")
    return f"{path} (in {quoted(name)})" if name else path


def refuse_unknown_fields(root: Message, format_name: str) -> None:
    for message in find_unknown(root):
        remedy = "Use the binary format, or call DiscardUnknownFields() first."
        raise cannot_express(format_name, "unknown fields", place_of(message), remedy)


def refuse_inexact_values(message: Message, format_name: str) -> None:
    """Refuse what neither textproto nor JSON gives back: strings that are not UTF-8, and all NaNs but one."""
    for field in present_fields(message):
        if field.kind not in ("message", "string", "float", "double"):
            continue
        content = getattr(message, field.name)
        for index, value in enumerate(content if field.repeated else (content,)):
            if field.kind == "message":
                refuse_inexact_values(value, format_name)
            elif what := _inexact(value):
                name = f"{field.name}[{index}]" if field.repeated else field.name
                raise cannot_express(format_name, what, place_of(message, name))


def _inexact(value: str | bytes | float) -> str | None:
    if isinstance(value, bytes):
        return "a string that is not UTF-8"
    if isinstance(value, float) and math.isnan(value):
        if has_payload(value):
            return "the payload of a NaN"
        if math.copysign(1, value) < 0:
            return "the sign of a NaN"
    return None
