"""Telling the contradictions that an edit would bring from those that were there before."""

from collections import Counter
from collections.abc import Iterable

from onnxkit._proto import ModelProto
from onnxkit._shapes import Analysis, PlacedFault, analyze
from onnxkit.errors import EditError

_MOST_LISTED = 10


def refuse_new_faults(after: Analysis, sources: Iterable[ModelProto], heading: str) -> None:
    """Refuse a result that has faults beyond those of the models that it was made from."""
    faults = _errors(after)
    if not faults:
        return
    old = [fault for source in sources for fault in _errors(analyze(source))]
    # An edit may move a node or reword its fault, so old ones are also known by their number.
    if not Counter(fault.kind for fault in faults) - Counter(fault.kind for fault in old):
        return
    known = {(fault.path, fault.kind) for fault in old}
    new = [str(fault) for fault in faults if (fault.path, fault.kind) not in known] or list(map(str, faults))
    rest = [f"... and {len(new) - _MOST_LISTED:,} more"] if len(new) > _MOST_LISTED else []
    raise EditError("\n  ".join([heading, *new[:_MOST_LISTED], *rest]))


def _errors(analysis: Analysis) -> list[PlacedFault]:
    return [fault for fault in analysis.faults if fault.kind != "tolerated"]
