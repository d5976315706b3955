"""Changing the opset of a model."""

import copy

from onnxkit._editing.opsets import convert_opset
from onnxkit._graph import free_names
from onnxkit._proto import ModelProto, require_message
from onnxkit._shapes import analyze, annotate
from onnxkit._wording import listed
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
    if undefined := free_names(model.graph):
        raise ConvertError(f"The graph needs {listed(undefined)}, which nothing defines.")
    converted = copy.deepcopy(model)
    convert_opset(converted, target_version)
    _complete_outputs(converted)
    return converted


def _complete_outputs(model: ModelProto) -> None:
    shapeless = [
        index
        for index, output in enumerate(model.graph.output)
        if output.type.WhichOneof("value") in (None, "tensor_type") and "shape" not in output.type.tensor_type
    ]
    if shapeless:
        inferred = copy.copy(model)
        annotate(analyze(inferred, use_declared=False))
        for index in shapeless:
            model.graph.output[index].type.MergeFrom(inferred.graph.output[index].type)
