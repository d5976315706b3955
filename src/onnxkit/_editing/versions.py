"""Bringing one of two things that are to be joined to the other's opset."""

from collections.abc import Container

from onnxkit._editing.imports import callees, set_import
from onnxkit._graph import FunctionKey, opset_versions
from onnxkit._operators import ML_DOMAIN, ONNX_DOMAIN, find_schema
from onnxkit._proto import FunctionProto, ModelProto
from onnxkit._wording import listed, quoted
from onnxkit.errors import ConvertError


def changed_operators(
    importer: ModelProto | FunctionProto, domain: str, version: int, own: Container[FunctionKey]
) -> list[str]:
    """The operators in use that may mean something else at another version of their domain.

    That includes those that have no schema, except the model's `own` functions.
    """
    old = opset_versions(importer)[domain]
    if old == version:
        return []
    used = {key[1] for key in callees(importer) if key[0] == domain and key not in own}
    schemas = {name: (find_schema(name, old, domain), find_schema(name, version, domain)) for name in used}
    return sorted((name for name, (was, now) in schemas.items() if was is None or was is not now), key=str)


def bring_to_opset(
    model: ModelProto, domain: str, version: int, own: Container[FunctionKey], subject: str
) -> None:
    """Convert the nodes if they need it. `subject` opens the sentence of a refusal."""
    old = opset_versions(model)[domain]
    need = f"{subject} must go from opset {old} to {version} of {quoted(domain or 'ai.onnx')}"
    changed = changed_operators(model, domain, version, own)
    if not changed:
        set_import(model, domain, version)
        for function in model.functions:
            if domain in opset_versions(function):
                set_import(function, domain, version)
    elif domain in (ONNX_DOMAIN, ML_DOMAIN):
        from onnxkit._editing.opsets import convert_opset

        try:
            convert_opset(model, version, domain=domain)
        except ConvertError as error:
            raise ConvertError(f"{need}. {error}") from None
    else:
        raise ConvertError(f"{need}, and no conversion is known for {listed(changed)}.")
