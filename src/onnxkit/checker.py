"""The checks of `onnx.checker`, which raise on the first fault. `onnxkit.check` finds them all."""

import os
from types import SimpleNamespace

from onnxkit._proto import PROTOBUF_LIMIT, ModelProto
from onnxkit._storage import StrPath, load_model_from_string, unmaps_files
from onnxkit._validation import as_onnx as _as_onnx
from onnxkit._validation.as_onnx import (
    DEFAULT_CONTEXT,
    LEXICAL_SCOPE_CONTEXT,
    check_attribute,
    check_function,
    check_graph,
    check_node,
    check_sparse_tensor,
    check_tensor,
    check_value_info,
)
from onnxkit.errors import DecodeError, ValidationError

__all__ = [
    "DEFAULT_CONTEXT",
    "LEXICAL_SCOPE_CONTEXT",
    "MAXIMUM_PROTOBUF",
    "C",
    "ValidationError",
    "check_attribute",
    "check_function",
    "check_graph",
    "check_model",
    "check_node",
    "check_sparse_tensor",
    "check_tensor",
    "check_value_info",
]

MAXIMUM_PROTOBUF = PROTOBUF_LIMIT

C = SimpleNamespace(
    CheckerContext=_as_onnx.CheckerContext,
    LexicalScopeContext=_as_onnx.LexicalScopeContext,
    ValidationError=ValidationError,
)
"""The classes that `onnx` keeps in its compiled module."""


@unmaps_files
def check_model(
    model: ModelProto | bytes | StrPath,
    full_check: bool = False,
    skip_opset_compatibility_check: bool = False,
    check_custom_domain: bool = False,
    check_external_data_files: bool = True,
) -> None:
    """Raise `ValidationError` for the first fault that `onnx` would reject.

    Args:
        model: A model, its bytes or its path. One with external data needs its path.
        full_check: Infer types and shapes too. Such a fault is also an `InferenceError`.
        skip_opset_compatibility_check: Let functions import other versions than the model does.
        check_custom_domain: Demand a schema for the operators of every domain.
        check_external_data_files: With False, references are checked and no data file is opened.
    """
    path = None
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        model = _as_onnx.read_model(path)
    elif isinstance(model, bytes):
        model = _decode(model)
    _as_onnx.require_valid_model(
        model,
        path,
        full_check=full_check,
        data_files=check_external_data_files,
        opset_compatibility=not skip_opset_compatibility_check,
        custom_domains=check_custom_domain,
    )


def _decode(data: bytes) -> ModelProto:
    if len(data) > MAXIMUM_PROTOBUF:
        raise ValueError(f"The model takes {len(data):,} bytes, over protobuf's limit. Check it by its path.")
    try:
        return load_model_from_string(data)
    except DecodeError as error:
        raise ValueError(str(error)) from error
