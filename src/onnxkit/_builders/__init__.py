"""Functions that build messages from plain Python values, and read them back.

`helper` offers them all. Listed here are those that the other layers use.
"""

from onnxkit._builders.attributes import (
    ATTRIBUTE_FIELDS,
    get_attribute_value,
    make_attribute,
    make_attribute_ref,
)
from onnxkit._builders.graphs import make_graph, make_model, make_node, make_opsetid
from onnxkit._builders.types import make_sequence_type_proto, make_tensor_type_proto, make_tensor_value_info
from onnxkit._builders.values import make_tensor
from onnxkit._builders.versions import NEWEST_OPSET
