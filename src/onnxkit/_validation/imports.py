"""Rules for the opset imports of models and functions."""

from collections.abc import Mapping

from onnxkit._graph import canonical_domain
from onnxkit._operators import LATEST_OPSETS, find_schema
from onnxkit._proto import FunctionProto, ModelProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.operators import describe_domain
from onnxkit._validation.report import Report
from onnxkit._wire import find_all, rows
from onnxkit._wording import printable, quoted

_INT32 = range(-(2**31), 2**31)


def read_imports(importer: ModelProto | FunctionProto, report: Report) -> dict[str, int | None]:
    """The version of each domain, with None for one that is at fault."""
    opsets: dict[str, int | None] = {}
    spellings: dict[str, str] = {}
    for opset in importer.opset_import:
        # Neither `onnx` nor onnxruntime takes "ai.onnx" for the default domain in a function.
        domain = canonical_domain(opset.domain) if isinstance(importer, ModelProto) else opset.domain
        version: int | None = opset.version
        if fault := _version_fault(domain, opset.version, opsets.get(domain)):
            kind, reason = fault
            message = f"The import of {describe_domain(domain)} has the version {version}, {reason}."
            report.add(kind, opset, message, group=(domain, version))
            if kind.severity == "error" and report.takes(kind):
                version = None
        # The last import counts, but "" counts before its other name.
        if opset.domain == domain or spellings.get(domain) != domain:
            opsets[domain], spellings[domain] = version, opset.domain
    return opsets


def _version_fault(domain: str, version: int, earlier: int | None) -> tuple[codes.Kind, str] | None:
    if version not in _INT32:
        return codes.INVALID_OPSET, "which does not exist"
    if version < 0:
        return codes.INVALID_OPSET.at(codes.Level.FULL), "which does not exist"
    if version == 0 and domain in LATEST_OPSETS:
        return codes.INVALID_OPSET.accepted(), "but versions count from 1"
    if earlier not in (version, None):
        return codes.INVALID_OPSET.accepted(), f"but an earlier one has {earlier}"
    if version > LATEST_OPSETS.get(domain, version):
        return codes.NEWER_OPSET, f"and was checked as {LATEST_OPSETS[domain]}, the newest known"
    return None


def check_compatible(
    function: FunctionProto, own: Mapping[str, int | None], shared: Mapping[str, int | None], report: Report
) -> None:
    """A function may import another version than its model, if its operators are the same in both."""
    if all(shared[domain] == version for domain, version in own.items()):
        return
    direct = set(rows(function.node, "domain", "op_type"))
    calls = dict.fromkeys((node.domain, node.op_type) for node in find_all(function, NodeProto))
    for domain, op_type in calls:
        version, other = own.get(domain), shared.get(domain)
        if version is None or other is None:
            continue
        schema = find_schema(op_type, version, domain)
        if schema is not None and schema is not find_schema(op_type, other, domain):
            message = (
                f"Function {quoted(function.name)} imports version {version} of {describe_domain(domain)} "
                f"and the model has {other}, but {printable(op_type)} differs between the two."
            )
            kind = codes.INVALID_OPSET.rejected_if((domain, op_type) in direct)
            report.add(kind, function, message, group=(domain, version))
