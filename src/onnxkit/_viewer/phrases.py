"""How types, constants, attributes and costs are spelt on the page."""

import re
from collections.abc import Mapping
from typing import Any

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph import Stored, values_of
from onnxkit._proto import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto
from onnxkit._reports.quantization import QuantizedTensor
from onnxkit._reports.subject import type_name
from onnxkit._shapes import UNKNOWN, Dim, Expr, Value, from_terms, read_type
from onnxkit._tensors import DTYPES
from onnxkit._viewer.scene import Rows
from onnxkit._wire import rows
from onnxkit._wording import counted, printable

_MOST_INTEGERS, _MOST_FLOATS = 8, 4  # Enough for the pads and the scales of an image, and for no weight.
_MOST_LISTED = 16
_LONGEST_TEXT = 2000
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "stash_type")


def value_type(value: Value) -> str:
    return printable(str(value))


def stored_type(stored: Stored) -> str:
    text = f"{type_name(values_of(stored).data_type)}{list(stored.dims)}"
    return f"sparse {text}" if isinstance(stored, SparseTensorProto) else text


def literal(value: Value) -> str:
    """`[batch, 12, -1]`, for a short vector or a scalar whose contents are known. Else nothing."""
    data, element = value.data or (), DTYPES.get(value.dtype)
    most = _MOST_INTEGERS if element and element.kind != "float" else _MOST_FLOATS
    if value.dims is None or len(value.dims) > 1 or len(data) > most:
        return ""
    text = ", ".join("?" if item is UNKNOWN else _element(item) for item in data)
    return f"[{text}]" if value.dims else text


def shortened(text: str | bytes) -> str:
    """Free text, with its line breaks."""
    shown = "\n".join(map(printable, text[:_LONGEST_TEXT].splitlines()))
    return f"{shown}…" if len(text) > _LONGEST_TEXT else shown


def attribute_rows(node: NodeProto, passed: Mapping[str, AttributeProto]) -> Rows:
    """`passed` has the attributes of the call, for a node inside a function."""
    return tuple((printable(attribute.name), _attribute(attribute, passed)) for attribute in node.attribute)


def about_node(node: NodeProto) -> Rows:
    facts = [("domain", node.domain), ("overload", node.overload), ("description", node.doc_string)]
    facts += rows(node.metadata_props, "key", "value")
    return tuple((printable(key), shortened(text)) for key, text in facts if text)


def quantization_rows(tensor: QuantizedTensor) -> Rows:
    def parameter(name: str | None, number: float | None) -> str | None:
        return name if number is None else f"{number:.6g} ({printable(name or '')})"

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


def cost(macs: Dim, *, is_undercounted: bool, brief: bool) -> str:
    """Multiply-accumulates as a number or a formula. The brief form has only the term of most weight."""
    if isinstance(macs, int) and (macs or not is_undercounted):
        text = rounded(macs) if brief else f"{macs:,}"
    elif isinstance(macs, Expr) and macs is not UNKNOWN:
        text = printable(str(macs))
        if brief and len(macs.terms) > 1:
            heaviest = max(macs.terms.items(), key=lambda term: term[1])
            text = f"{printable(str(from_terms(dict([heaviest]))))} + …"
        text = re.sub(r"\b(\w+)\*\1\b", r"\1²", text).replace("*", "·")
        spell = rounded if brief else "{:,}".format
        text = re.sub(r"\b\d{4,}(?=·)", lambda digits: spell(int(digits[0])), text)
    else:
        return "unknown"
    return f"≥ {text}" if is_undercounted else text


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
        return f"{item:.6g}"
    if isinstance(item, str | bytes):
        return shortened(item)
    if isinstance(item, TensorProto | SparseTensorProto):
        return stored_type(item)
    if isinstance(item, GraphProto):
        return f"a graph of {counted(len(item.node), 'node')}"
    return value_type(read_type(item)) if isinstance(item, TypeProto) else printable(str(item))
