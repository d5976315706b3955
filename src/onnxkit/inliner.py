"""`onnx.inliner`: inlining local functions into a copy of a model. `editing.inline` does the work."""

import copy
from collections.abc import Collection, Iterable

from onnxkit._editing.imports import changed_operators
from onnxkit._editing.inline import inline_keys
from onnxkit._graph import FunctionKey, canonical_domain, local_functions, opset_versions
from onnxkit._proto import ModelProto, require_message
from onnxkit.errors import ConvertError, EditError

__all__ = ["inline_local_functions", "inline_selected_functions"]


def inline_local_functions(model: ModelProto, convert_version: bool = False) -> ModelProto:
    """A copy with its functions inlined. Those that need converting stay, unless `convert_version` is set."""
    require_message(model, ModelProto)
    functions, versions = local_functions(model), opset_versions(model)
    if convert_version:
        return _inlined(model, functions)
    return _inlined(
        model, {key for key in functions if not changed_operators(functions[key], versions, functions)}
    )


def inline_selected_functions(
    model: ModelProto,
    function_ids: Iterable[tuple[str, str]],
    exclude: bool = False,
    inline_schema_functions: bool = False,
) -> ModelProto:
    """A copy with some of its functions inlined.

    Args:
        model: The model.
        function_ids: The domain and name of each function.
        exclude: Inline all the other functions instead.
        inline_schema_functions: Take the standard operators that have a body for functions too.
    """
    require_message(model, ModelProto)
    named = {(canonical_domain(domain), name) for domain, name in function_ids}
    result = _inlined(model, {key for key in local_functions(model) if (key[:2] in named) != bool(exclude)})
    if inline_schema_functions:
        from onnxkit._editing.opsets.bodies import inline_operators

        inline_operators(result, lambda op_type: (("", op_type) in named) != bool(exclude))
    return result


def _inlined(model: ModelProto, keys: Collection[FunctionKey]) -> ModelProto:
    result = copy.copy(model)
    try:
        inline_keys(result, keys)
    except EditError as error:
        # Callers of `onnx` expect a RuntimeError, which a ConvertError is.
        raise ConvertError(str(error)) from None
    return result
