"""Findings, the report that the rules add them to, and what the rules know of where they are."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from onnxkit._graph import FunctionKey, Place, Scope
from onnxkit._proto import AttributeProto, FunctionProto, Message
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._wording import counted, suggestion

_READING_ORDER = ("ir_version", "opset_import", "graph", "input", "initializer", "sparse_initializer", "node")
_RANKS = {name: rank for rank, name in enumerate(_READING_ORDER)}

_HARMLESS_TO_TYPES = (codes.EXTERNAL_FILE.code, codes.INVALID_TEXT.code)

_SPELLING_BUDGET = 250_000
"""How many candidates one check may look at, which takes about a second."""
_LEAST_SPELLING_COST = 4_000
"""Comparing even a short list closely costs as much as sifting this many."""

_Step: TypeAlias = tuple[int, str, int]


class Entry(NamedTuple):
    """A finding with its place as data. Unlike a `Finding`, it keeps the model alive."""

    kind: Kind
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message} [{self.kind.code}]"


class Speller:
    """Guesses at what a wrong name was meant to be, until its budget is spent. Few people read past fifty."""

    def __init__(self) -> None:
        self._budget = _SPELLING_BUDGET
        self._hints: dict[tuple[str, object], str] = {}

    def afford(self, candidates: Iterable[str]) -> list[str]:
        """As many of the candidates as there is time for. The likeliest should come first."""
        if self._budget < _LEAST_SPELLING_COST:
            return []
        taken = list(islice(candidates, self._budget // 2))
        if taken:
            self._budget -= max(len(taken), _LEAST_SPELLING_COST)
        return taken

    def hint(self, name: str, candidates: Iterable[str], *, among: object = None) -> str:
        """` Did you mean "x"?` or nothing. With `among`, a key for the candidates, it is remembered."""
        if among is None or (name, among) not in self._hints:
            affordable = self.afford(candidates)
            self._hints[name, among] = suggestion(name, affordable) if affordable else ""
        return self._hints[name, among]


class Report:
    """Collects the faults that `takes` wants. Those of one group have one cause, and become one finding."""

    def __init__(self, takes: Callable[[Kind, Message | None], bool] = lambda kind, part: True) -> None:
        self.takes = takes
        self.speller = Speller()
        self.size = 0
        """Grows with every fault, so that a rule can tell whether another found any."""
        self.errors = 0
        self._broken: dict[Hashable, Place] = {}
        self._groups: dict[Hashable, tuple[Entry, set[str]]] = {}

    def add(
        self, kind: Kind, place: Place, message: str, *, group: Hashable = None, part: Message | None = None
    ) -> bool:
        """Return whether the fault was taken. `part` is the message at fault, where that can decide it."""
        if not self.takes(kind, part):
            return False
        self.size += 1
        if kind.severity == "error":
            self.errors += 1
            if kind.code not in _HARMLESS_TO_TYPES:
                self._broken[_item(place)] = place._replace(detail="")
        path = str(place)  # A function's default graph has a scope for each use, and only one path.
        key = (kind.code, path, message) if group is None else (kind.code, group)
        self._groups.setdefault(key, (Entry(kind, place, message), set()))[1].add(path)
        return True

    @property
    def broken(self) -> list[Place]:
        """The nodes, initializers and declarations whose types cannot be trusted, for an error in them."""
        return list(self._broken.values())

    def is_broken(self, place: Place) -> bool:
        return _item(place) in self._broken

    def entries(self) -> list[Entry]:
        """Errors, then warnings, each in the order of the model."""
        entries = [_with_count(first, len(paths) - 1) for first, paths in self._groups.values()]
        return sorted(entries, key=lambda entry: (entry.kind.severity, _position(entry.place)))


class Context(NamedTuple):
    """What the rules know of the part of a model that they look at."""

    report: Report
    ir_version: int
    opsets: Mapping[str, int | None]
    """The version of each domain, or None where the import is at fault and has been reported."""
    thorough: bool = False
    """Whether to look beyond the structure, at what takes more time to see."""
    model_path: str | None = None
    data_files: bool = True
    """Whether data files may be opened."""
    functions: Mapping[FunctionKey, FunctionProto] = MappingProxyType({})
    function: FunctionProto | None = None
    """The function whose body or default this is."""
    parameters: Mapping[str, AttributeProto | None] | None = None
    """The attributes that may be referred to, with their defaults. None outside a function's body."""
    in_subgraph: bool = False

    @property
    def nested(self) -> "Context":
        """The context of the subgraphs."""
        return self if self.in_subgraph else self._replace(in_subgraph=True)

    @property
    def data_path(self) -> str | None:
        """The model's path, if the data files beside it may be opened."""
        return self.model_path if self.data_files else None


def inside(place: Place, step: str) -> Place:
    """The place of a part of what is at `place`."""
    return place._replace(detail=f"{place.detail}.{step}" if place.detail else step)


def _item(place: Place) -> Hashable:
    """The walk and inference each have their own scope for one body."""
    return place.scope.path if place.scope else None, place.field, place.index


def _with_count(entry: Entry, others: int) -> Entry:
    if not others:
        return entry
    return entry._replace(message=f"{entry.message} The same holds in {counted(others, 'other place')}.")


def _position(place: Place) -> list[_Step]:
    steps = _scope_position(place.scope) if place.scope else []
    return [*steps, _step(place.field, place.index or 0)] if place.field else steps


def _scope_position(scope: Scope) -> list[_Step]:
    # Of two steps that differ only in an index, the shorter has the lower one.
    ordinal = len(scope.step), scope.step, 0
    if scope.holder:
        return [*_position(scope.holder.place), ordinal]
    field_name = "graph" if scope.is_main else "functions" if scope.function else "training_info"
    return [_step(field_name, -1), ordinal]  # The training graphs come before their bindings.


def _step(field_name: str, index: int) -> _Step:
    return _RANKS.get(field_name, len(_RANKS)), field_name, index
