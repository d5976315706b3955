"""Reads of a name that no scope around the reader defines, at any point."""

from functools import cached_property

from onnxkit._graph import Body, defined_names, describe_body, describe_node, scopes
from onnxkit._proto import FunctionProto, Message, ModelProto
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.namespace import Miss, Namespace
from onnxkit._validation.report import Report
from onnxkit._wording import printable, quoted


class Undefined:
    """Reports the misses that the walks of one model leave, each name of each walk once."""

    def __init__(self, root: ModelProto | Body, report: Report) -> None:
        self._root = root
        self._report = report

    def settle(self, top: Namespace) -> None:
        by_name: dict[str, list[Miss]] = {}
        for _, miss in top.misses:
            by_name.setdefault(miss.name, []).append(miss)
        top.missing.update(by_name)
        for name, misses in by_name.items():
            first = misses[0]
            if _follows_lost_name(first):
                continue
            kind, cause = self._explain(first)
            for miss in misses:
                place, subject = _describe(miss)
                message = f"{subject} {quoted(name)}, {cause}"
                self._report.add(_for_onnx(kind, miss), place, message, group=(top, name))

    def _explain(self, miss: Miss) -> tuple[Kind, str]:
        name = miss.name
        if owner := miss.origin.outer_owner(name):
            owner.wanted.add(name)
            miss.origin.lose_read(miss.position)
            return codes.OUT_OF_SCOPE, "which belongs to a graph around it. Pass it through an Identity node."

        is_misspelt, hint = miss.origin.guess(name, miss.position, self._report.speller)
        if not is_misspelt and name in self._homes:
            home = describe_body(self._homes[name])
            return codes.OUT_OF_SCOPE, f"which only {home} defines, out of its sight."
        return codes.UNDEFINED_VALUE, f"which nothing defines.{hint}"

    @cached_property
    def _homes(self) -> dict[str, Body]:
        """A graph that defines each name. Functions are left out, since they share names by chance."""
        bodies = (scope.body for scope in scopes(self._root))
        return {
            name: body
            for body in bodies
            if not isinstance(body, FunctionProto)
            for name in defined_names(body)
        }


def _follows_lost_name(miss: Miss) -> bool:
    """Whether a definition whose fault has been reported was probably meant to have this name."""
    # Exporters name a value after its node, as in "/layer/Add_output_0".
    producer = printable(miss.name).rpartition("_output_")[0]
    for scope, position in miss.outward():
        if producer and producer in scope.redefining_nodes:
            return True
        if scope.lost_names and scope.lost_names[0] < position:
            del scope.lost_names[0]
            return True
        if min(position, len(scope.body.node)) - 1 in scope.redefining_nodes:
            return True
    return False


def _describe(miss: Miss) -> tuple[Message, str]:
    body = miss.origin.body
    if not miss.is_output:
        node = body.node[miss.position]
        return node, f"{describe_node(node)} reads"
    place = body if isinstance(body, FunctionProto) else body.output[miss.position - len(body.node)]
    return place, f"{miss.origin.title} has the output"


def _for_onnx(kind: Kind, miss: Miss) -> Kind:
    if not miss.is_output:
        return kind
    is_graph = not isinstance(miss.origin.body, FunctionProto)
    return kind.called("graph-output-not-produced").rejected_if(is_graph)
