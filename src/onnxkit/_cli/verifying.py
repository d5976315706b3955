"""The options of the commands that run models, `--verify`, and how a verdict is printed."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from onnxkit._cli.options import PATH
from onnxkit._cli.sheet import aligned, section, whole_lines
from onnxkit._cli.terminal import note
from onnxkit._proto import ModelProto
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import RunError

if TYPE_CHECKING:
    from onnxkit._running import Origin, OutputError, Verification

_F = TypeVar("_F", bound=Callable[..., None])

_MOST_OUTPUTS = 12
_MOST_LAYERS = 8


def _finite(ctx: click.Context, param: click.Parameter, number: float | None) -> float | None:
    if number is not None and not 0 <= number < math.inf:
        raise click.BadParameter(f"expected a finite number of at least 0, found {number}")
    return number


inputs_option = click.option(
    "--inputs",
    type=PATH,
    help="An .npz file, a folder of them, or a folder of ONNX test data. What they lack is generated.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of generated inputs."
)
verify_flag = click.option(
    "--verify", is_flag=True, help="Run the model before and after, and write nothing if it differs."
)


def tolerance_option(default: str = "1e-4, or 1e-2 with float16") -> Callable[[_F], _F]:
    help = f"The largest relative error of a float output. Default: {default}."
    return click.option("--tolerance", type=float, metavar="E", callback=_finite, help=help)


@dataclass(frozen=True)
class Verifier:
    """What `verify_option` hands to a command. Call it on the result, before anything is written."""

    is_wanted: bool
    inputs: Path | None
    tolerance: float | None

    def __call__(self, before: Path | ModelProto, after: ModelProto, **options: Any) -> "Verification | None":
        """Raise if `--verify` was given and the models differ. `options` are those of `verify`."""
        if not self.is_wanted:
            return None
        from onnxkit._running import verify

        try:
            result = verify(before, after, self.inputs, **{"tolerance": self.tolerance, **options})
        except RunError as error:
            raise RunError(
                f"The result (B) could not be verified, and nothing was written.\n{error}"
            ) from None
        if not result.agree:
            heading = f"The result (B) differs from the original (A), at a tolerance of {result.tolerance:g}."
            raise RunError("\n".join([heading, *_plain_lines(result), "Nothing was written."]))
        largest = max(output.relative_error or 0 for output in result.outputs)
        note(f"Verified on {counted(len(result.inputs), 'input set')}: relative error {largest:.3g}.")
        for line in result.notes:
            note(f"  {line}")
        return result


def verify_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--verify`, `--inputs` and `--tolerance`, and pass them on as the one argument `verify`."""

    @verify_flag
    @inputs_option
    @tolerance_option()
    @functools.wraps(command)
    def with_verifier(*, verify: bool, inputs: Path | None, tolerance: float | None, **others: Any) -> None:
        command(
            verify=Verifier(verify or tolerance is not None or inputs is not None, inputs, tolerance),
            **others,
        )

    return with_verifier


def print_verification(result: "Verification") -> None:
    for label, lines in _sections(result):
        section(label, lines)


def origin_sections(found: Mapping[str, "Origin | None"]) -> Iterator[tuple[str, list[str]]]:
    for label, origin in found.items():
        if origin:
            where = f" of {origin.model}" if origin.model else ""
            yield label, whole_lines(f"first at {_node(origin.op_type, origin.node)}{where}")


def figure(number: float | None, digits: int = 3) -> str:
    return "" if number is None else f"{number:.{digits}g}"


def _sections(result: "Verification") -> Iterator[tuple[str, list[str]]]:
    yield "Inputs", aligned([(label,) for label in result.inputs], most=4)
    yield "Outputs", list(_outputs(result.outputs))
    yield "Reasons", [line for reason in result.reasons for line in whole_lines(reason)]
    if first := result.first_difference:
        why = first.reason or f"relative error {figure(first.relative_error)}"
        yield "They part", whole_lines(f"at {_node(first.op_type, first.node)}: {why}")
    yield from origin_sections({"Overflow": result.first_overflow, "NaN": result.first_nan})
    if len(result.layers) > 1:
        rows = [
            (layer.op_type, layer.node, figure(layer.relative_error), figure(layer.added_error))
            for layer in result.layers[:_MOST_LAYERS]
            if layer.added_error
        ]
        yield "Worst", aligned([("", "", "relative", "added"), *rows], right=[2, 3])
    yield "Notes", [line for text in result.notes[:_MOST_OUTPUTS] for line in whole_lines(text)]


def _outputs(outputs: "tuple[OutputError, ...]") -> Iterator[str]:
    shown = sorted(outputs, key=lambda o: (o.agree, -(o.relative_error or 0)))[:_MOST_OUTPUTS]
    shown = [output for output in outputs if output in shown]
    rows = [
        (
            o.name,
            figure(o.max_error),
            figure(o.relative_error),
            figure(o.cosine, 6),
            "" if o.agree else "differs",
        )
        for o in shown
    ]
    heading, *lines = aligned([("", "max error", "relative", "cosine", ""), *rows], right=[1, 2, 3])
    yield heading
    for output, line in zip(shown, lines, strict=True):
        yield line
        yield from (f"  {part}" for part in whole_lines(output.reason or "", indent=12))
    if len(outputs) > len(shown):
        yield f"and {len(outputs) - len(shown):,} more, with smaller errors"


def _node(op_type: str, name: str) -> str:
    return f"{printable(op_type)} {quoted(name)}"


def _plain_lines(result: "Verification") -> Iterator[str]:
    for label, lines in _sections(result):
        yield from (f"{'' if position else label:10}{line}".rstrip() for position, line in enumerate(lines))
