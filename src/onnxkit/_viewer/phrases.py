"""How types, constants, attributes, costs and measurements are spelt on the page."""

import math
import re
from collections.abc import Mapping
from typing import Any

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph import Node, Stored
from onnxkit._proto import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto
from onnxkit._reports.quantization import QuantizedTensor
from onnxkit._reports.subject import Weight, type_name, weigh
from onnxkit._shapes import UNKNOWN, Dim, Value, compact_text, evaluate, read_type, symbols_of
from onnxkit._tensors import DTYPES, np, to_array
from onnxkit._viewer.scene import Item, Measure, Rows
from onnxkit._wire import rows
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import TensorError

_MOST_INTEGERS, _MOST_FLOATS = 8, 4  # Enough for the pads and the scales of an image, and for no weight.
_MOST_LISTED = 16
_LONGEST_TEXT = 2000
_LONGEST_STRING = 40
_LONGEST_FORMULA = 200
_LARGEST_FLOAT32 = 3.4028235e38
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "stash_type")


def value_type(value: Value) -> str:
    return printable(str(value))


def stored_type(stored: Stored, weight: Weight) -> str:
    text = f"{weight.type}{list(weight.shape)}"
    return f"sparse {text}" if isinstance(stored, SparseTensorProto) else text


def literal(value: Value) -> str:
    """`[batch, 12, -1]`, for a short vector or a scalar whose contents inference knows. Else nothing."""
    data = value.data or ()
    if value.dims is None or len(value.dims) > 1 or len(data) > _most_in_a_row(value.dtype):
        return ""
    return _entries(list(data) if value.dims else data[0], value.dtype)


def stored_literal(stored: Stored) -> str:
    """The same for a tensor of any type and rank."""
    is_short = isinstance(stored, TensorProto) and math.prod(stored.dims) <= _most_in_a_row(stored.data_type)
    return contents(stored) if is_short else ""


def contents(stored: Stored) -> str:
    """All elements of a small, sound tensor. Else nothing."""
    if isinstance(stored, SparseTensorProto) or math.prod(size or 1 for size in stored.dims) > _MOST_LISTED:
        return ""
    try:
        return _entries(to_array(stored).tolist(), stored.data_type)
    except TensorError:
        return ""


def exact(number: float, dtype: int = TensorProto.FLOAT) -> str:
    """The shortest text that reads back as the same number of its type."""
    if dtype == TensorProto.BOOL:
        return "true" if number else "false"
    if isinstance(number, int):
        return str(number)
    is_single = dtype != TensorProto.DOUBLE and abs(number) <= _LARGEST_FLOAT32
    return repr(float(str(np.float32(number))) if is_single else number).removesuffix(".0")


def _most_in_a_row(dtype: int) -> int:
    is_whole = dtype in DTYPES and DTYPES[dtype].kind in ("int", "uint", "bool")
    return _MOST_INTEGERS if is_whole else _MOST_FLOATS


def _entries(item: Any, dtype: int) -> str:
    if isinstance(item, list):
        return f"[{', '.join(_entries(entry, dtype) for entry in item)}]"
    if isinstance(item, int | float):
        return exact(item, dtype)
    if isinstance(item, str | bytes):
        return quoted(item[:_LONGEST_STRING]) + "…" * (len(item) > _LONGEST_STRING)
    return "?" if item is UNKNOWN else printable(str(item))


def shortened(text: str | bytes) -> str:
    """Free text, with its line breaks."""
    shown = "\n".join(map(printable, text[:_LONGEST_TEXT].splitlines()))
    return f"{shown}…" if len(text) > _LONGEST_TEXT else shown


def attribute_rows(node: Node) -> Rows:
    """As the file has them. One that refers to an attribute of a function also shows the call's value."""
    passed = node.scope.arguments or {}
    return tuple((printable(given.name), _attribute(given, passed)) for given in node.proto.attribute)


def about_node(node: NodeProto) -> Rows:
    facts = [("domain", node.domain), ("overload", node.overload), ("description", node.doc_string)]
    facts += rows(node.metadata_props, "key", "value")
    return tuple((printable(key), shortened(text)) for key, text in facts if text)


def quantization_rows(tensor: QuantizedTensor) -> Rows:
    def parameter(name: str | None, number: float | None) -> str | None:
        return name if number is None else f"{exact(number)} ({printable(name or '')})"

    product = " * ".join(map(printable, tensor.scale_factors))
    facts = {
        "type": tensor.type,
        "scale": product or parameter(tensor.scale, tensor.scale_value),
        "zero point": parameter(tensor.zero_point, tensor.zero_point_value),
        "axis": None if tensor.axis is None else str(tensor.axis),
        "block size": None if tensor.block_size is None else str(tensor.block_size),
    }
    return tuple((key, printable(text)) for key, text in facts.items() if text)


def rounded(count: int) -> str:
    """`384`, `22.6M`."""
    if count >= 10**18:
        return f"10^{len(str(count)) - 1}"
    size = int(float(f"{count:.3g}"))
    thousands = (len(str(size)) - 1) // 3
    return f"{size / 1000**thousands:g}{' kMGTPE'[thousands]}".rstrip()


def cost(item: Item, example_sizes: Mapping[str, int]) -> str:
    """Multiply-accumulates, rounded. `≈` marks a count at the example sizes."""
    count = evaluate(item.macs, example_sizes)
    if count is None or (item.is_undercounted and not count):
        return "unknown"
    signs = "≥ " * item.is_undercounted + "≈ " * (not isinstance(item.macs, int))
    return signs + rounded(max(count, 0))


def cost_rows(item: Item, example_sizes: Mapping[str, int]) -> Rows:
    """The rounded count, and what it comes from."""
    brief, macs = cost(item, example_sizes), item.macs
    if brief == "unknown":
        return (("MACs", brief),)
    if isinstance(macs, int):
        return (("MACs", f"{brief} ({macs:,})" if macs >= 1000 else brief),)
    used = {name: size for name, size in example_sizes.items() if name in symbols_of(macs)}
    return ("MACs", brief), ("at", sizes(used)), ("formula", _formula(macs))


def sizes(given: Mapping[str, int]) -> str:
    return ", ".join(f"{printable(name)}={size}" for name, size in given.items())


def _formula(macs: Dim) -> str:
    text = printable(compact_text(macs))
    if len(text) > _LONGEST_FORMULA:
        return "too long to show"
    return re.sub(r"\*\*2\b", "²", text).replace("**", "^").replace("*", "·")


def measured(measure: Measure, value: float) -> str:
    if measure != "time":
        return "no match" if math.isinf(value) else f"{value:.3g}"
    unit, factor = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{value * factor:.3g}'):g} {unit}"


def _attribute(attribute: AttributeProto, passed: Mapping[str, AttributeProto]) -> str:
    if name := attribute.ref_attr_name:
        reference = f"@{printable(name)}"
        return f"{_attribute(passed[name], {})} ({reference})" if name in passed else reference
    if attribute.type not in ATTRIBUTE_FIELDS:
        return "?"
    value = getattr(attribute, ATTRIBUTE_FIELDS[attribute.type])
    if attribute.name in _TYPE_ATTRIBUTES and isinstance(value, int):
        return type_name(value)
    if not AttributeProto.AttributeType.Name(attribute.type).endswith("S"):
        return _element(value)
    listed = ", ".join(map(_element, value[:_MOST_LISTED]))
    return f"[{listed}]" if len(value) <= _MOST_LISTED else f"[{listed}, …] ({len(value):,} in all)"


def _element(item: Any) -> str:
    if isinstance(item, float):
        return exact(item)
    if isinstance(item, str | bytes):
        return shortened(item)
    if isinstance(item, TensorProto | SparseTensorProto):
        return stored_type(item, weigh("", item))
    if isinstance(item, GraphProto):
        return f"a graph of {counted(len(item.node), 'node')}"
    return value_type(read_type(item)) if isinstance(item, TypeProto) else printable(str(item))
