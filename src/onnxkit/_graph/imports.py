"""How a node finds its operator: opset imports and local functions."""

from typing import TypeAlias

from onnxkit._operators import canonical_domain
from onnxkit._proto import FunctionProto, ModelProto, NodeProto

FunctionKey: TypeAlias = tuple[str, str, str]


def opset_versions(importer: ModelProto | FunctionProto) -> dict[str, int]:
    """The imported version of each domain, under its canonical name."""
    return {canonical_domain(opset.domain): opset.version for opset in importer.opset_import}


def function_key(function: FunctionProto) -> FunctionKey:
    return canonical_domain(function.domain), function.name, function.overload


def callee_key(node: NodeProto) -> FunctionKey:
    return canonical_domain(node.domain), node.op_type, node.overload


def local_functions(model: ModelProto) -> dict[FunctionKey, FunctionProto]:
    return {function_key(function): function for function in model.functions}
