"""The opsets that a model imports, and bringing one of two things that are to be joined to the other's."""

from collections.abc import Container, Mapping

from onnxkit._graph import FunctionKey, all_bodies, canonical_domain, opset_versions
from onnxkit._operators import ML_DOMAIN, ONNX_DOMAIN, find_schema
from onnxkit._proto import FunctionProto, Message, ModelProto, NodeProto
from onnxkit._rewriting import keep_where
from onnxkit._wire import find_all, rows
from onnxkit._wording import listed, quoted
from onnxkit.errors import ConvertError

Importer = ModelProto | FunctionProto


def callees(root: Message) -> set[FunctionKey]:
    """The operators and functions that the nodes of the bodies at or below `root` call."""
    found = {row for body in all_bodies(root) for row in rows(body.node, "domain", "op_type", "overload")}
    return {(canonical_domain(domain), name, overload) for domain, name, overload in found}


def used_domains(root: Message) -> set[str]:
    """The domains of the nodes at or below `root`, and always the default one."""
    return {"", *(node.domain for node in find_all(root, NodeProto, "domain"))}


def drop_unused_imports(model: ModelProto) -> int:
    """Remove the imports of the model and of its functions that no node uses, but never the default one."""
    importers: list[Importer] = [model, *model.functions]
    return sum(keep_imports(importer, used_domains(importer)) for importer in importers)


def keep_imports(importer: Importer, domains: Container[str]) -> int:
    if not any(canonical_domain(opset.domain) in domains for opset in importer.opset_import):
        return 0  # There must be at least one.
    return keep_where(importer.opset_import, lambda opset: canonical_domain(opset.domain) in domains)


def set_import(importer: Importer, domain: str, version: int) -> None:
    add_imports(importer, {domain: version})
    _change_imports(importer, {domain: version})


def add_imports(importer: Importer, versions: Mapping[str, int]) -> None:
    """Import those domains that are missing."""
    present = opset_versions(importer)
    for domain, version in versions.items():
        if domain not in present:
            importer.opset_import.add(domain=domain, version=version)


def change_imports(model: ModelProto, versions: Mapping[str, int]) -> None:
    """Give other versions to the domains that the model and its functions import."""
    _change_imports(model, versions)
    for function in model.functions:
        _change_imports(function, versions)


def _change_imports(importer: Importer, versions: Mapping[str, int]) -> None:
    for opset in importer.opset_import:
        if (domain := canonical_domain(opset.domain)) in versions:
            opset.version = versions[domain]


def changed_operators(
    importer: Importer, versions: Mapping[str, int], own: Container[FunctionKey]
) -> dict[str, list[str]]:
    """By domain, the operators in use that may mean something else at other versions.

    That includes those that have no schema, except the model's `own` functions.
    """
    old = {
        domain: was for domain, was in opset_versions(importer).items() if versions.get(domain, was) != was
    }
    used = {key[:2] for key in (callees(importer) if old else ()) if key[0] in old and key not in own}
    changed: dict[str, list[str]] = {}
    for domain, name in sorted(used, key=str):
        schema = find_schema(name, old[domain], domain)
        if schema is None or schema is not find_schema(name, versions[domain], domain):
            changed.setdefault(domain, []).append(name)
    return changed


def bring_to_opsets(
    model: ModelProto, versions: Mapping[str, int], own: Container[FunctionKey], subject: str
) -> None:
    """Convert the nodes that need it. `subject` opens the sentence of a refusal."""
    old = opset_versions(model)
    for domain, names in changed_operators(model, versions, own).items():
        name = quoted(domain or "ai.onnx")
        need = f"{subject} must go from opset {old[domain]} to {versions[domain]} of {name}"
        if domain not in (ONNX_DOMAIN, ML_DOMAIN):
            raise ConvertError(f"{need}, and no conversion is known for {listed(names)}.")
        from onnxkit._editing.opsets import convert_opset

        try:
            convert_opset(model, versions[domain], domain=domain)
        except ConvertError as error:
            raise ConvertError(f"{need}. {error}") from None
    change_imports(
        model,
        {domain: versions[domain] for domain in old if versions.get(domain, old[domain]) != old[domain]},
    )
