"""Sizes for the open dimensions of a model's inputs: a list of guesses, the likeliest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from onnxkit._shapes import Dim, Value, evaluate, parse_assumption, parse_dim, require_symbols, symbols_of
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted
from onnxkit.errors import RunError

Role: TypeAlias = Literal["batch", "length", "past", "total", "side"]
Sizes: TypeAlias = dict[str, int]

_CACHE = re.compile(r"past|cache|(?<![a-z])kv", re.IGNORECASE)
_FARTHEST_SEARCH = 256


class _Setting(NamedTuple):
    batch: int
    lengths: tuple[int, ...]
    past: int
    sides: tuple[int, ...]
    """Of an image. Patches of 14, 16 and 32 pixels all fit 224."""


# Sizes that differ from each other and from the usual fixed ones show where two were mixed up. A batch
# of one and an empty cache are where models most often behave otherwise.
_SETTINGS = (_Setting(2, (7, 11, 13, 17), 5, (224, 224)), _Setting(1, (19, 23, 29, 31), 0, (448, 224)))


class Sizer:
    """Knows what each open dimension stands for, by its name and its place in the inputs' shapes."""

    def __init__(self, ports: Mapping[str, Value], assume: Sequence[str]) -> None:
        self._facts = [(text, fact) for text in assume for fact in parse_assumption(text)]
        self._roles: dict[str, Role] = {}
        uses: dict[str, list[tuple[str, int]]] = {}
        for name, port in ports.items():
            for axis, dim in enumerate(shape_of(port)):
                for symbol in sorted(symbols_of(dim)):
                    uses.setdefault(symbol, []).append((name, axis))
        self._formulas = {symbol: parse_dim(symbol) for symbol in uses if _is_formula(symbol)}
        for symbol, places in uses.items():
            name, axis = places[0]
            self._roles[symbol] = _role(symbol, [name for name, _ in places], axis, ports[name])
        for formula in self._formulas.values():
            for symbol in sorted(symbols_of(formula)):
                self._roles.setdefault(symbol, "length")
        if not (self._having("past") and self._having("length")):
            self._roles |= dict.fromkeys(self._having("total"), "length")
        for _, (left, right, _) in self._facts:
            require_symbols(dict.fromkeys(sorted(symbols_of(left) | symbols_of(right)), 0), self.symbols)
        self._is_sound = len(self._having("length")) == 1 and all(map(_may_be_sound, ports.values()))

    @property
    def symbols(self) -> list[str]:
        return list(self._roles)

    def guesses(self, number: int, fixed: Mapping[str, int]) -> Iterator[Sizes]:
        """For the input set of this number. Each meets the assumptions, and has the fixed sizes."""
        first = _SETTINGS[number % len(_SETTINGS)]
        plain = first._replace(past=first.past or 3)
        even = [
            plain._replace(lengths=(size * (1 + number % 2),), sides=(side,))
            for size, side in ((16, 224), (64, 256), (256, 512))
        ]
        settings = [first, plain, *even, *(s._replace(batch=1) for s in (plain, *even))]
        settings += [plain._replace(batch=size, lengths=(size,), past=size) for size in (4, 1)]
        if self._is_sound:
            settings.append(plain._replace(batch=1, lengths=(16000 * (1 + number % 2),)))
        seen: list[Sizes] = []
        for setting in settings:
            sizes = self._meet_facts(self._sizes(setting, fixed), fixed)
            if sizes not in seen and not self._miss(sizes):
                seen.append(sizes)
                yield sizes
        if not seen:
            text = next(text for text, fact in self._facts if _distance(fact, sizes))
            raise RunError(f"Found no sizes at which {quoted(text)} holds. Give some with --dim.")

    def size_of(self, role: Role, sizes: Mapping[str, int], default: int) -> int:
        """That of the first dimension in a role."""
        return next((sizes[symbol] for symbol in self._having(role)), default)

    def _having(self, role: Role) -> list[str]:
        return [symbol for symbol, found in self._roles.items() if found == role]

    def _sizes(self, setting: _Setting, fixed: Mapping[str, int]) -> Sizes:
        sizes: Sizes = {}
        choices: dict[Role, Sequence[int]] = {
            "batch": [setting.batch],
            "length": setting.lengths,
            "past": [setting.past],
            "side": setting.sides,
        }
        for role, numbers in choices.items():
            sizes |= {symbol: numbers[i % len(numbers)] for i, symbol in enumerate(self._having(role))}
        sizes |= fixed
        if total := next((fixed[symbol] for symbol in self._having("total") if symbol in fixed), None):
            past, length = self.size_of("past", sizes, 0), self._having("length")[0]
            if not any(symbol in fixed for symbol in self._having("past")):
                past = max(total - sizes[length], 0)
                sizes |= dict.fromkeys(self._having("past"), past)
            sizes.update({} if length in fixed else {length: max(total - past, 1)})
        return self._derived(sizes, fixed)

    def _derived(self, sizes: Sizes, fixed: Mapping[str, int]) -> Sizes:
        """With the sizes that follow from others. The mask of a decoder covers the past and the present."""
        sizes = {**sizes, **fixed}
        free = {symbol: size for symbol, size in sizes.items() if symbol not in self._formulas}
        spelt = {symbol: max(evaluate(dim, free) or 0, 0) for symbol, dim in self._formulas.items()}
        total = self.size_of("past", sizes, 0) + self.size_of("length", sizes, 0)
        return {**sizes, **spelt, **dict.fromkeys(self._having("total"), total), **fixed}

    def _meet_facts(self, sizes: Sizes, fixed: Mapping[str, int]) -> Sizes:
        """Change one size at a time, by as little as brings the facts nearer to holding."""
        pinned = dict(fixed)
        while miss := self._miss(sizes):
            left, right, _ = next(fact for _, fact in self._facts if _distance(fact, sizes))
            involved = {self._roles[symbol] for symbol in symbols_of(left - right)}
            free = sorted(
                symbols_of(left - right), key=lambda s: (self._roles[s] == "total", self.symbols.index(s))
            )
            if "total" in involved:  # It is best changed through its parts.
                free = list(dict.fromkeys([*self._having("length")[:1], *self._having("past"), *free]))
            free = [symbol for symbol in free if symbol not in fixed]
            move = None
            for symbol, size in ((s, size) for s in free for size in _candidates(s, left - right, sizes)):
                if (found := self._miss(self._derived(sizes, pinned | {symbol: size}))) < miss:
                    miss, move = found, {symbol: size}
                if not miss:
                    break
            if move is None:
                break
            pinned |= move
            sizes = self._derived(sizes, pinned)
        return sizes

    def _miss(self, sizes: Sizes) -> int:
        return sum(_distance(fact, sizes) for _, fact in self._facts)


def shape_of(port: Value) -> tuple[Dim, ...]:
    """That of a tensor, or of the tensors in a container. Empty if the rank is not known."""
    return shape_of(port.element) if port.element else port.dims or ()


def _role(symbol: str, inputs: list[str], axis: int, port: Value) -> Role:
    name, shape = symbol.lower(), shape_of(port)
    if "batch" in name or (axis == 0 and not re.search(r"seq|len|time|frame|past|total", name)):
        return "batch" if len(shape) > 1 or len(inputs) > 1 or "batch" in name else "length"
    if "total" in name or all("mask" in other.lower() for other in inputs):
        return "total" if axis == len(shape) - 1 else "length"
    is_cache = all(_CACHE.search(other) for other in inputs) and len(shape) > 2
    if (is_cache or "past" in name) and not re.search(r"enc|cross", f"{name} {inputs[0].lower()}"):
        return "past"
    is_image = len(shape) == 4 and axis > 0 and any(shape[channels] in (1, 3, 4) for channels in (1, 3))
    is_side = name in ("height", "width") or (is_image and len([d for d in shape[1:] if symbols_of(d)]) == 2)
    return "side" if is_side else "length"


def _is_formula(symbol: str) -> bool:
    return symbols_of(parse_dim(symbol)) != {symbol}


def _may_be_sound(port: Value) -> bool:
    is_float = port.dtype in DTYPES and DTYPES[port.dtype].kind == "float"
    return is_float and len(shape_of(port)) <= 3


def _distance(fact: tuple[Dim, Dim, bool], sizes: Sizes) -> int:
    """0 if the fact holds."""
    left, right, is_equation = fact
    excess = evaluate(left - right, sizes) or 0
    return abs(excess) if is_equation else max(excess, 0)


def _candidates(symbol: str, excess: Dim, sizes: Sizes) -> list[int]:
    """The size at which a linear `excess` is 0, those near the present one, and last of all 0."""
    now = sizes[symbol]
    here, further = (evaluate(excess, sizes | {symbol: size}) or 0 for size in (now, now + 1))
    root = now - here // (further - here) if further != here else now
    near = (size for step in range(1, _FARTHEST_SEARCH) for size in (now + step, now - step))
    return [*(size for size in (root, root - 1, root + 1, *near) if size > 0), 0]
