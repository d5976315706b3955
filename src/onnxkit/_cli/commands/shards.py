"""`onnxkit shards`"""

from collections.abc import Iterator
from pathlib import Path

import click

from onnxkit._cli.options import assume_option, dim_option, json_option, model_argument
from onnxkit._cli.sheet import aligned, section, shape_text, whole_lines, wrapped
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._reports.sharding import (
    DeviceLoad,
    Shard,
    ShardedTensor,
    Sharding,
    Stage,
    describe_shard,
    devices_text,
    sharding,
)
from onnxkit._wording import counted, human_size, printable, quoted


@click.command("shards")
@model_argument
@dim_option
@assume_option
@json_option
def command(model: Path, dims: dict[str, int], assume: tuple[str, ...], as_json: bool) -> None:
    """Show the slice of each tensor that each device holds.

    There is one report for each device configuration. Exits 1 if an annotation makes no sense.

    \b
    Example:
      onnxkit shards model.onnx --dim batch=8
    """
    with progress(f"Reading {model.name}"):
        report = sharding(model, dims, assume=assume)
    if as_json:
        print_json(report)
    elif not (report.devices or report.problems):
        say("The model has no device configuration.")
    else:
        for position, name in enumerate(report.unplaced_bytes):
            if position:
                say()
            _print_configuration(report, name)
        section("Problems", (line for problem in report.problems for line in wrapped(problem)), "red")
    if report.problems:
        click.get_current_context().exit(1)


def _print_configuration(report: Sharding, name: str) -> None:
    loads = [load for load in report.devices if load.configuration == name]
    for line in whole_lines(f"Configuration {quoted(name)}, of {counted(len(loads), 'device')}", indent=0):
        say(line, bold=True)
    section("Devices", aligned(list(map(_device_row, loads)), right=[0, 2]))
    if unplaced := report.unplaced_bytes[name]:
        section("Unplaced", [f"{human_size(unplaced)} of weights that no spec puts on a device"])
    section(
        "Stages", aligned([_stage_row(s) for s in report.stages if s.configuration == name], right=[0, 1, 2])
    )
    for label, is_weight in (("Weights", True), ("Values", False)):
        tensors = [t for t in report.tensors if t.configuration == name and t.is_weight == is_weight]
        section(label, (line for tensor in tensors for line in _tensor_lines(tensor)))


def _device_row(load: DeviceLoad) -> tuple[str, ...]:
    stages = f"stage {', '.join(map(str, load.stages))}" if load.stages else ""
    return str(load.device), load.name or "", f"{human_size(load.weight_bytes)} of weights", stages


def _stage_row(stage: Stage) -> tuple[str, ...]:
    devices = devices_text(stage.devices) if stage.devices else ""
    weights = f"{human_size(stage.weight_bytes)} of weights"
    return str(stage.stage), counted(stage.nodes, "node"), weights, devices


def _shard_row(shard: Shard) -> tuple[str, ...]:
    size = "" if shard.bytes is None else human_size(shard.bytes)
    return " ", devices_text(shard.devices), describe_shard(shard), size


def _tensor_lines(tensor: ShardedTensor) -> Iterator[str]:
    yield from whole_lines(
        f"{printable(tensor.name)}  {tensor.type} {shape_text(tensor.shape)}  at {printable(tensor.node)}"
    )
    yield from aligned(list(map(_shard_row, tensor.shards)), right=[3], whole=[2])
