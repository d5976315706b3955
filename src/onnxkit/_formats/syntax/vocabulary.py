"""The words of the syntax, which the parser and the printer share."""

from typing import NamedTuple

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._proto import AttributeProto, TensorProto

FORMAT_NAME = "The ONNX text syntax"

ELEMENT_TYPES: dict[str, int] = {name.lower(): code for name, code in TensorProto.DataType.items()}
TYPE_WORDS = frozenset({*ELEMENT_TYPES, "seq", "map", "optional", "sparse_tensor", "opaque"})
FLOAT_WORDS = frozenset({"inf", "infinity", "nan"})
"""These are read in any letter case."""

MODEL_HEADER = (
    "ir_version",
    "opset_import",
    "producer_name",
    "producer_version",
    "domain",
    "model_version",
    "doc_string",
    "metadata_props",
)
FUNCTION_HEADER = ("domain", "overload", "opset_import", "doc_string")


class AttributeKind(NamedTuple):
    word: str
    """As it stands after the colon in `axes: ints = [0, 1]`."""
    code: int
    field: str
    item: str
    """The word for each item of a list. For a single value, the same as `word`."""

    @property
    def is_list(self) -> bool:
        return self.word != self.item


_KIND_WORDS = {code: AttributeProto.AttributeType.Name(code).lower() for code in ATTRIBUTE_FIELDS}
ATTRIBUTE_KINDS = {
    word: AttributeKind(word, code, ATTRIBUTE_FIELDS[code], word.removesuffix("s"))
    for code, word in _KIND_WORDS.items()
}
