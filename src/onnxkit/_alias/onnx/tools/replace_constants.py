"""Small test models from large ones: nodes that make up values take the place of the weights."""

import copy
import math
from typing import Any, TypeVar

from onnxkit._builders import make_node
from onnxkit._graph import FreshNames, all_bodies, input_names, value_names
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto
from onnxkit._tensors import DTYPES, from_array, np

_Root = TypeVar("_Root", ModelProto, GraphProto, FunctionProto)
_OVERRIDABLE_SINCE = 4


def replace_initializer_by_constant_of_shape(
    onx: _Root,
    threshold: int = 128,
    ir_version: int | None = None,
    use_range: bool = False,
    value_constant_of_shape: float = 0.5,
) -> _Root:
    """A copy that computes other values: each constant of over `threshold` elements is made up.

    It is filled with `value_constant_of_shape` or, with `use_range`, rises from 0 towards 1. Strings
    stay, and so does a default that the caller may override.
    """
    result = copy.copy(onx)
    version = ir_version or getattr(onx, "ir_version", _OVERRIDABLE_SINCE)
    maker = _Maker(FreshNames(value_names(result)), None if use_range else value_constant_of_shape)
    # The inner bodies come first, since a new list of nodes holds copies of them.
    for body in reversed(list(all_bodies(result))):
        nodes = []
        if isinstance(body, GraphProto):
            defaults = set(input_names(body)) if version >= _OVERRIDABLE_SINCE else set()
            large = {
                t.name: t for t in body.initializer if _is_large(t, threshold) and t.name not in defaults
            }
            nodes = [node for name, tensor in large.items() for node in maker.nodes(name, tensor)]
            body.initializer[:] = [tensor for tensor in body.initializer if tensor.name not in large]
            body.input[:] = [value for value in body.input if value.name not in large]
        for node in body.node:
            is_constant = node.op_type == "Constant" and not node.domain
            tensor = next((item.t for item in node.attribute if item.HasField("t")), None)
            if is_constant and tensor is not None and _is_large(tensor, threshold):
                nodes += maker.nodes(node.output[0], tensor)
            else:
                nodes.append(node)
        body.node[:] = nodes
    return result


def _is_large(tensor: TensorProto, threshold: int) -> bool:
    return math.prod(tensor.dims) > threshold and tensor.data_type != TensorProto.STRING


class _Maker:
    def __init__(self, names: FreshNames, fill: float | None) -> None:
        self._names, self._fill = names, fill

    def nodes(self, name: str, like: TensorProto) -> list[NodeProto]:
        """Those that define `name`, with the type and shape of a tensor."""
        nodes = []

        def add(op_type: str, *inputs: str, **attributes: Any) -> str:
            output = self._names.make(f"{name}_{op_type}")
            nodes.append(make_node(op_type, inputs, [output], **attributes))
            return output

        def constant(value: Any, dtype: Any) -> str:
            return add("Constant", value=from_array(np.array(value, dtype)))

        shape, count = constant(list(like.dims), np.int64), math.prod(like.dims)
        if self._fill is None:
            positions = add("Range", *(constant(bound, np.int64) for bound in (0, count, 1)))
            rising = add("Div", add("Cast", positions, to=TensorProto.FLOAT), constant(count, np.float32))
            add("Reshape", add("Cast", rising, to=like.data_type), shape)
        else:
            fill = np.array([self._fill]).astype(DTYPES[like.data_type].dtype)
            add("ConstantOfShape", shape, value=from_array(fill))
        nodes[-1].output[0] = name
        return nodes
