"""Changing the opset of a model."""

import copy

from onnxkit._editing.opsets import convert_opset
from onnxkit._proto import ModelProto
from onnxkit.errors import ConvertError

__all__ = ["ConvertError", "convert_version"]


def convert_version(model: ModelProto, target_version: int) -> ModelProto:
    """A copy of the model at another opset of the default domain. It shares the weights' memory.

    Args:
        model: The model, which is not changed.
        target_version: The opset, from 7 to 29.

    Raises:
        ConvertError: With every node that cannot keep its meaning at that opset.
    """
    if not isinstance(model, ModelProto):
        raise TypeError(f"Expected a ModelProto, found {type(model).__name__}.")
    converted = copy.deepcopy(model)
    convert_opset(converted, target_version)
    return converted
