"""Input sets: those that the user gives, completed by generated values on which the model really runs."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from onnxkit._reports.subject import Source
from onnxkit._running.files import read_sets
from onnxkit._running.generating import Case, Generator, Style
from onnxkit._running.measuring import faults_in, kind_of
from onnxkit._running.runner import Runner
from onnxkit._running.session import Values
from onnxkit._running.sizes import Sizer, Sizes, shape_of
from onnxkit._shapes import (
    UNKNOWN,
    Dim,
    Value,
    evaluate,
    format_shape,
    input_symbols,
    input_values,
    require_symbols,
    symbol,
    symbols_of,
)
from onnxkit._storage import unmaps_files
from onnxkit._tensors import DTYPES, Array, np
from onnxkit._wording import counted, printable, quoted, suggestion
from onnxkit.errors import RunError

Inputs: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]

_MOST_ELEMENTS = 1 << 30


@dataclass(frozen=True)
class Request:
    """Where inputs come from. The fields are the arguments of `make_inputs`."""

    inputs: Inputs | None = None
    dims: Mapping[str, int] | None = None
    shapes: Shapes | None = None
    assume: Sequence[str] = ()
    seed: int = 0
    narrower: Mapping[str, Value] = field(default_factory=dict)
    """What another model declares of the same inputs. Generated sizes fit both."""


class Trial(NamedTuple):
    """An input set, and what the model gives for it."""

    label: str
    feeds: Values
    outputs: Values
    is_superseded: bool = False
    """The model gave NaN on these generated values, and the next trial has others on which it does not."""


@unmaps_files
def make_inputs(
    model: Source,
    inputs: Inputs | None = None,
    *,
    count: int = 2,
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
    assume: Sequence[str] = (),
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Input sets on which a model runs, each a dict of arrays by name.

    Args:
        model: The model, or its file.
        inputs: An `.npz` file, a folder of them, a folder of ONNX test data, a dict of arrays or a list
            of such dicts. The inputs that a set leaves out are generated.
        count: How many sets to generate if there are no `inputs`. They take turns at two settings of sizes.
        dims: Sizes for the symbolic dimensions of generated inputs.
        shapes: Shapes for generated inputs, of sizes, names and None.
        assume: Facts that generated sizes must meet, such as `total == past + seq`.
        seed: The same seed gives the same values.
    """
    found = trials(Runner(model), Request(inputs, dims, shapes, assume, seed), count)
    return [trial.feeds for trial in found if not trial.is_superseded]


def trials(runner: Runner, request: Request, count: int = 2) -> Iterator[Trial]:
    """Run the model on each input set in turn."""
    maker = _Maker(runner, request)
    given = [("", {})] * count if request.inputs is None else _given_sets(request.inputs, maker.ports)
    for number, (label, values) in enumerate(given):
        yield from maker.complete(number, label, values)


def required_ports(runner: Runner) -> dict[str, Value]:
    """The inputs that have no default."""
    ports = input_values(runner.model.graph)
    return {name: port for name, port in ports.items() if name not in runner.scope.initializers}


def converted(value: Any, port: Value) -> Any:
    """A value in the element type of an input, if it is of the same kind, or is whole numbers that fit."""
    if value is None or port.kind in ("map", "unknown"):
        return value
    if port.element is not None:
        is_sequence = port.kind == "sequence"
        return (
            [converted(item, port.element) for item in value]
            if is_sequence
            else converted(value, port.element)
        )
    array: Array = np.asarray(value)
    if (element := DTYPES.get(port.dtype)) is None:
        return array
    if element.kind == "string" and array.dtype.kind in "OSU":
        texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if array.dtype == np.dtype(f"V{element.dtype.itemsize}") and element.module != "numpy":
        return array.view(element.dtype)  # NumPy's files hold the types of ml_dtypes as opaque items.
    if array.dtype == element.dtype or array.dtype.kind in "OSU" or array.dtype.name.startswith("void"):
        return array
    if element.kind == "string":
        return array
    with np.errstate(all="ignore"):
        result = array.astype(element.dtype)
    return result if kind_of(array) == kind_of(result) == "float" or np.array_equal(array, result) else array


def _given_sets(inputs: Inputs, ports: Mapping[str, Value]) -> Iterable[tuple[str, Mapping[str, Any]]]:
    if isinstance(inputs, str | os.PathLike):
        return read_sets(Path(inputs), ports)
    sets = [inputs] if isinstance(inputs, Mapping) else list(inputs)
    if not all(isinstance(values, Mapping) for values in sets):
        raise TypeError(
            "`inputs` takes a path, a dict of arrays by their inputs' names, or a list of such dicts."
        )
    if not sets:
        raise RunError("The list of input sets is empty.")
    return [(f"input set {number}", values) for number, values in enumerate(sets, 1)]


class _Maker:
    def __init__(self, runner: Runner, request: Request) -> None:
        self._runner, self._request = runner, request
        self._declared = input_values(runner.model.graph)
        self.ports = required_ports(runner)
        self._fixed = dict(request.dims or {})
        for name, shape in (request.shapes or {}).items():
            self._require_input(name, "--shape")
            dims = tuple(
                UNKNOWN if dim is None else symbol(dim) if isinstance(dim, str) else dim for dim in shape
            )
            if not self._narrow(name, dims):
                raise RunError(f"--shape does not fit {quoted(name)}, which is {self._declared[name]}.")
        for name, other in request.narrower.items():
            if name in self.ports and other.dims is not None:
                self._narrow(name, tuple(dim if isinstance(dim, int) else UNKNOWN for dim in other.dims))
        self._sizer = Sizer(self.ports, request.assume)
        require_symbols(request.dims or {}, [*input_symbols(runner.model.graph), *self._sizer.symbols])
        self._generator = Generator(runner, self._sizer)

    def complete(self, number: int, label: str, values: Mapping[str, Any]) -> Iterator[Trial]:
        given = {name: self._fitted(name, value, label) for name, value in values.items()}
        missing = [name for name in self.ports if name not in given]
        if not missing:
            try:
                yield Trial(label or "no inputs", given, self._runner.run(given))
            except RunError as error:
                raise RunError(f"{label}: {error}" if label else str(error)) from error.__cause__
            return
        for name in missing:
            _require_guessable(name, self.ports[name])
        self._runner.load()  # No other sizes can cure a model that does not load.
        fixed = dict(self._fixed)
        for name, array in given.items():
            if name in self.ports and isinstance(array, np.ndarray):
                fixed |= _bound_sizes(shape_of(self.ports[name]), array.shape)
        failures: list[tuple[Sizes, RunError]] = []
        for style, sizes in (
            (style, sizes) for style in _STYLES for sizes in self._sizer.guesses(number, fixed)
        ):
            feeds = self._generate(number, sizes, style, given)
            try:
                trial = Trial(_label(label, sizes, missing), feeds, self._runner.run(feeds))
            except RunError as error:
                failures.append((sizes, error))
                continue
            if style == "varied" and _has_nan(trial) and (tame := self._tamed(trial, number, sizes, given)):
                yield trial._replace(is_superseded=True)
                trial = tame
            yield trial
            return
        raise self._give_up(*failures[0], missing)

    def _tamed(self, trial: Trial, number: int, sizes: Sizes, given: Values) -> Trial | None:
        """A logarithm or a root needs positive inputs."""
        feeds = self._generate(number, sizes, "tame", given)
        try:
            tame = Trial(f"{trial.label}, between 0 and 1", feeds, self._runner.run(feeds))
        except RunError:
            return None
        return None if _has_nan(tame) else tame

    def _generate(self, number: int, sizes: Sizes, style: Style, given: Values) -> Values:
        shapes = {
            name: tuple(_size(dim, sizes) for dim in shape_of(port)) for name, port in self.ports.items()
        }
        case = Case(number, sizes, style, np.random.default_rng([self._request.seed, number]))
        feeds = {}
        for name, port in self.ports.items():
            if name not in given:
                if (elements := math.prod(shapes[name])) > _MOST_ELEMENTS:
                    raise RunError(
                        f"{quoted(name)} would have {counted(elements, 'element')}: too many to generate."
                    )
                feeds[name] = self._generator.value(name, port, shapes, case)
        return feeds | given

    def _narrow(self, name: str, dims: tuple[Dim, ...]) -> bool:
        """Put what is known of an input's shape to use, unless it contradicts the model."""
        port = self.ports.get(name, self._declared[name])
        if port.dims is None:
            named = (symbol(f"{name}_dim{axis}") if dim is UNKNOWN else dim for axis, dim in enumerate(dims))
            self.ports[name] = port._replace(dims=tuple(named))
            return True
        if not _fits(port.dims, dims):
            return False
        self._fixed = _bound_sizes(port.dims, dims) | self._fixed
        merged = (
            old if new is UNKNOWN or isinstance(old, int) else new
            for old, new in zip(port.dims, dims, strict=True)
        )
        self.ports[name] = port._replace(dims=tuple(merged))
        return True

    def _require_input(self, name: str, where: str) -> None:
        if name not in self._declared:
            hint = (
                suggestion(name, self._declared) or f" It has {', '.join(map(quoted, list(self.ports)[:8]))}."
            )
            raise RunError(f"{where}: {self._runner.name} has no input {quoted(name)}.{hint}")

    def _fitted(self, name: str, value: Any, label: str) -> Any:
        self._require_input(name, label)
        port = self._declared[name]
        value = converted(value, port)
        if port.kind != "tensor" or port.dtype not in DTYPES:
            return value
        if value is None or value.dtype != DTYPES[port.dtype].dtype or not _fits(port.dims, value.shape):
            found = "None" if value is None else value.dtype.name + format_shape(value.shape)
            raise RunError(f"{label}: {quoted(name)} is {found}, and {self._runner.name} takes {port}.")
        return value

    def _give_up(self, sizes: Sizes, error: RunError, missing: list[str]) -> RunError:
        unsure = [name for name in missing if name in self._generator.unsure]
        names = ", ".join(map(quoted, (unsure or missing)[:8]))
        cure = f"Give {names} with --inputs" + (
            ", or other sizes with --dim." if sizes and not unsure else "."
        )
        tried = f"At {_sizes_text(sizes)}, " if sizes else ""
        return RunError(f"Could not guess inputs on which {self._runner.name} runs. {cure}\n{tried}{error}")


_STYLES: tuple[Style, ...] = ("varied", "tame")


def _require_guessable(name: str, port: Value) -> None:
    inner = port
    while inner.kind in ("sequence", "optional") and inner.element:
        inner = inner.element
    if inner.kind != "tensor" or inner.dtype not in DTYPES:
        raise RunError(f"Cannot guess a value for {quoted(name)}, which is {port}. Give it with --inputs.")
    if inner.dims is None:
        raise RunError(
            f"{quoted(name)} has no declared shape. Give one with --shape, or a value with --inputs."
        )


def _fits(declared: Sequence[Dim] | None, dims: Sequence[Dim]) -> bool:
    if declared is None:
        return True
    pairs = zip(declared, dims, strict=False)
    return len(declared) == len(dims) and all(
        a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int)
    )


def _bound_sizes(declared: Sequence[Dim], dims: Sequence[Dim]) -> Sizes:
    pairs = zip(declared, dims, strict=False)
    return {
        name: size
        for dim, size in pairs
        for name in symbols_of(dim)
        if isinstance(size, int) and dim is symbol(name)
    }


def _size(dim: Dim, sizes: Sizes) -> int:
    """The tensors of a sequence may have sizes without a name."""
    size = evaluate(dim, sizes)
    return 2 if size is None else max(size, 0)


def _has_nan(trial: Trial) -> bool:
    return any("nan" in faults_in(value) for value in trial.outputs.values())


def _sizes_text(sizes: Sizes) -> str:
    return ", ".join(f"{printable(name)}={size}" for name, size in sizes.items())


def _label(given: str, sizes: Sizes, missing: list[str]) -> str:
    if given:
        return f"{given}, with {', '.join(map(printable, missing))} generated"
    return f"generated at {_sizes_text(sizes)}" if sizes else "generated"
