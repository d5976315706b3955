"""`onnxkit run`"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from onnxkit._cli.options import OUTPUT, assume_option, dim_option, json_option, model_argument, shape_option
from onnxkit._cli.sheet import aligned, section, shape_text, whole_lines
from onnxkit._cli.terminal import note, print_json, progress
from onnxkit._cli.verifying import figure, inputs_option, origin_sections, seed_option
from onnxkit._running import GroupTime, Profile, Run, ValueSummary, run, write_npz
from onnxkit._storage import write_file
from onnxkit._wording import counted

_MOST_ROWS = 12
_MOST_MODULES = 20


@click.command("run")
@model_argument
@click.option("-o", "--output", type=OUTPUT, help="Write the outputs to this .npz file.")
@inputs_option
@dim_option
@shape_option
@assume_option
@seed_option
@click.option("--profile", is_flag=True, help="Give the time by operator and by module.")
@json_option
def command(model: Path, output: Path | None, as_json: bool, **options: Any) -> None:
    """Run a model, and print the shape and range of each output.

    If an output has a NaN or an infinity, it names the node that first gives one. It needs the "run"
    extra.

    \b
    Examples:
      onnxkit run model.onnx --inputs sample.npz -o out.npz
      onnxkit run model.onnx --dim batch=8 --profile
    """
    with progress(f"Running {model.name}"):
        result = run(model, **options)
    if output:
        samples = options["inputs"]
        read = [*samples.rglob("*"), samples] if samples else []
        write_file(output, lambda file: write_npz(file, result.values), models=[model], also_read=read)
    if as_json:
        print_json({key: value for key, value in vars(result).items() if key != "values"})
    else:
        _print_run(result)
    if output:
        note(f"Wrote {output}, with {counted(len(result.values), 'output')}.")


def _print_run(result: Run) -> None:
    section("Inputs", [*whole_lines(result.source), *_values(result.inputs)])
    section("Outputs", _values(result.outputs))
    for label, lines in origin_sections({"Overflow": result.first_overflow, "NaN": result.first_nan}):
        section(label, lines, "red")
    if profile := result.profile:
        section(
            "Time",
            [f"{_duration(profile.seconds)} in all nodes, at their best of {counted(profile.runs, 'run')}"],
        )
        section("Operators", _times(((g.name, g) for g in profile.operators), profile, _MOST_ROWS))
        section("Modules", _times(_largest_modules(profile.modules), profile, None))


def _values(values: Sequence[ValueSummary]) -> list[str]:
    return aligned([(v.name, v.type + shape_text(v.shape), _range(v)) for v in values], most=_MOST_ROWS)


def _range(value: ValueSummary) -> str:
    low, high = figure(value.minimum, 5), figure(value.maximum, 5)
    parts = [low and (f"{low} to {high}" if low != high else f"all {low}")]
    parts += [
        f"{count:,} {what}" for count, what in ((value.nans, "NaN"), (value.infinities, "inf")) if count
    ]
    return ", ".join(filter(None, parts))


def _largest_modules(modules: Sequence[GroupTime]) -> Iterator[tuple[str, GroupTime]]:
    """As a tree. A module takes at least as long as any that it holds, so none loses its parent."""
    inner = [module for module in modules if module.name != "/"]
    largest = set(sorted(inner, key=lambda module: -module.seconds)[:_MOST_MODULES])
    for module in filter(largest.__contains__, inner):
        yield "  " * (module.name.count("/") - 1) + module.name.rpartition("/")[2], module


def _times(groups: Iterable[tuple[str, GroupTime]], profile: Profile, most: int | None) -> list[str]:
    rows = [
        (
            name,
            counted(group.nodes, "node"),
            _duration(group.seconds),
            f"{group.seconds / (profile.seconds or 1):.1%}",
        )
        for name, group in groups
    ]
    return aligned(rows, right=[1, 2, 3], most=most)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:,.2f} ms"
