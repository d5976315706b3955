"""Guesses at what a wrong name was meant to be, within a limit of work."""

from collections.abc import Iterable
from itertools import islice

from onnxkit._wording import printable, suggestion

_BUDGET = 250_000
"""How many candidates one check may look at, which takes about a second."""
_LEAST_COST = 4_000
"""Comparing even a short list closely costs as much as sifting this many."""


class Speller:
    """Once the budget is spent, findings go without a suggestion. Few people read past fifty."""

    def __init__(self) -> None:
        self._budget = _BUDGET
        self._hints: dict[tuple[str, object], str] = {}

    def afford(self, candidates: Iterable[str]) -> list[str]:
        """As many of the candidates as there is time for. The likeliest should come first."""
        if self._budget < _LEAST_COST:
            return []
        taken = list(islice(candidates, self._budget // 2))
        if taken:
            self._budget -= max(len(taken), _LEAST_COST)
        return taken

    def hint(self, name: str, candidates: Iterable[str], *, among: object = None) -> str:
        """` Did you mean "x"?` or nothing. With `among`, a key for the candidates, it is remembered."""
        if among is None or (name, among) not in self._hints:
            affordable = self.afford(candidates)
            self._hints[name, among] = suggestion(name, affordable) if affordable else ""
        return self._hints[name, among]


def is_slip(written: str, meant: str) -> bool:
    """Whether one name is surely a misspelling of the other, and not its sibling in a numbered series."""
    shorter, longer = sorted((printable(written).lower(), printable(meant).lower()), key=len)
    if len(longer) < 4 or (len(longer) - len(shorter) > 1 and not longer.startswith(shorter)):
        return False
    start = _shared_length(shorter, longer)
    end = _shared_length(shorter[start:][::-1], longer[start:][::-1])
    removed, added = shorter[start : len(shorter) - end], longer[start : len(longer) - end]
    if not (removed + added).strip("0123456789_"):
        return shorter == longer
    is_swap = len(added) == 2 and added == removed[::-1]
    has_suffix = start == len(shorter) >= 4
    return len(added) == 1 or is_swap or has_suffix


def _shared_length(shorter: str, longer: str) -> int:
    return next((index for index, char in enumerate(shorter) if char != longer[index]), len(shorter))
