"""What text would lose is refused before anything is written."""

import math
import struct

from onnxkit._wire import Message, find_unknown, path_of
from onnxkit._wording import quoted
from onnxkit.errors import EncodeError

_NAN_PAYLOAD = (1 << 51) - 1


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


class Unspellable(Exception):
    """A value that a format has no spelling for. Whoever catches it knows where the value is."""

    def at(self, format_name: str, owner: Message, field_name: str = "") -> EncodeError:
        return cannot_express(format_name, str(self), place_of(owner, field_name))


def require_utf8(text: str | bytes) -> str:
    try:
        return text if isinstance(text, str) else text.decode()
    except UnicodeDecodeError:
        raise Unspellable("a string that is not UTF-8") from None


def spell_double(value: float) -> str:
    """As `repr` does, but with the sign of a NaN."""
    if not math.isnan(value):
        return repr(value)
    if int.from_bytes(struct.pack("<d", value), "little") & _NAN_PAYLOAD:
        raise Unspellable("the payload of a NaN")
    return "-nan" if math.copysign(1, value) < 0 else "nan"
