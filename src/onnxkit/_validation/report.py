"""Findings, and the list that the rules add them to."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from onnxkit._validation.codes import Kind, Level, Severity
from onnxkit._validation.spelling import Speller
from onnxkit._wire import Message, path_of
from onnxkit._wording import counted

_STEP = re.compile(r"(\w+)(?:\[(\d+)\])?")
_READING_ORDER = ("ir_version", "opset_import", "graph", "input", "initializer", "sparse_initializer", "node")
_RANKS = {name: rank for rank, name in enumerate(_READING_ORDER)}


@dataclass(frozen=True)
class Finding:
    """One fault of a model."""

    code: str
    """The kind of fault, such as `undefined-value`. Codes are stable; messages are not."""
    severity: Severity
    path: str
    """Where it is, such as `graph.node[41].attribute[0].g.node[2]`."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message} [{self.code}]"


class Entry(NamedTuple):
    kind: Kind
    path: str
    message: str

    def finding(self) -> Finding:
        return Finding(self.kind.code, self.kind.severity, self.path, self.message)


class Report:
    """Collects the faults up to a level. Those of one group have one cause, and become one finding."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self.speller = Speller()
        self.size = 0
        """Grows with every fault, so that a rule can tell whether another found any."""
        self.errors = 0
        self._groups: dict[Hashable, tuple[Entry, dict[str, None]]] = {}

    def takes(self, kind: Kind) -> bool:
        return kind.level <= self.level

    def add(self, kind: Kind, place: Message | str, message: str, *, group: Hashable = None) -> None:
        if not self.takes(kind):
            return
        self.size += 1
        self.errors += kind.severity == "error"
        path = place if isinstance(place, str) else path_of(place) or type(place).__name__
        entry = Entry(kind, path, message)
        key = entry if group is None else (kind.code, group)
        self._groups.setdefault(key, (entry, {}))[1][path] = None

    def error_paths(self, *, but: tuple[Kind, ...] = ()) -> set[str]:
        """Every place that has an error, those that a group leaves unnamed included."""
        exempt = {kind.code for kind in but}
        return {
            path
            for first, paths in self._groups.values()
            if first.kind.severity == "error" and first.kind.code not in exempt
            for path in paths
        }

    def entries(self) -> list[Entry]:
        """Errors, then warnings, each in the order of the model."""
        entries = [_with_count(first, len(paths) - 1) for first, paths in self._groups.values()]
        return sorted(entries, key=lambda entry: (entry.kind.severity, _position(entry.path)))


def _with_count(entry: Entry, others: int) -> Entry:
    if not others:
        return entry
    return entry._replace(message=f"{entry.message} The same holds in {counted(others, 'other place')}.")


def _position(path: str) -> list[tuple[int, str, int]]:
    return [(_RANKS.get(name, len(_RANKS)), name, int(index or 0)) for name, index in _STEP.findall(path)]
