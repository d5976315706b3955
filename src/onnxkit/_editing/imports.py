"""The versions that a model declares, and when they can change without a change of meaning."""

from onnxkit._graph import FunctionKey, callee_key, canonical_domain
from onnxkit._proto import FunctionProto, Message, ModelProto, NodeProto
from onnxkit._rewriting import keep_where
from onnxkit._wire import find_all


def drop_unused_imports(model: ModelProto) -> int:
    """Remove the imports of the model and of its functions that no node uses, but never the default one."""
    importers: list[ModelProto | FunctionProto] = [model, *model.functions]
    return sum(map(_drop_unused, importers))


def _drop_unused(importer: ModelProto | FunctionProto) -> int:
    used = used_domains(importer)
    if not any(canonical_domain(opset.domain) in used for opset in importer.opset_import):
        return 0  # There must be at least one.
    return keep_where(importer.opset_import, lambda opset: canonical_domain(opset.domain) in used)


def used_domains(root: Message) -> set[str]:
    """The domains of the nodes at or below `root`, and always the default one."""
    return {"", *(node.domain for node in find_all(root, NodeProto, "domain"))}


def set_import(importer: ModelProto | FunctionProto, domain: str, version: int) -> None:
    opsets = [opset for opset in importer.opset_import if canonical_domain(opset.domain) == domain]
    for opset in opsets or [importer.opset_import.add(domain=domain)]:
        opset.version = version


def callees(root: Message) -> set[FunctionKey]:
    """The operators and functions that the nodes at or below `root` call."""
    return set(map(callee_key, find_all(root, NodeProto)))
