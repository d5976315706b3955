"""Changing the opset of a model."""

import copy

from onnxkit._editing.opsets import convert_opset
from onnxkit._proto import ModelProto, require_message
from onnxkit._shapes import analyze, to_type_proto
from onnxkit.errors import ConvertError

__all__ = ["ConvertError", "convert_version"]


def convert_version(model: ModelProto, target_version: int) -> ModelProto:
    """A copy of the model at another opset of the default domain. It shares the weights' memory.

    As in `onnx`, an output that has no shape gets the inferred one.

    Args:
        model: The model, which is not changed.
        target_version: The opset, from 1 to 29.

    Raises:
        ConvertError: With every node that cannot keep its meaning at that opset.
    """
    require_message(model, ModelProto)
    converted = copy.deepcopy(model)
    convert_opset(converted, target_version)
    _complete_outputs(converted)
    return converted


def _complete_outputs(model: ModelProto) -> None:
    tensors = [item for item in model.graph.output if item.type.WhichOneof("value") in (None, "tensor_type")]
    if shapeless := [item for item in tensors if not item.type.tensor_type.HasField("shape")]:
        values = analyze(model).graph
        for output in shapeless:
            if values[output.name].dtype:
                output.type.MergeFrom(to_type_proto(values[output.name]))
