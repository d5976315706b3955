"""`onnxkit convert`"""

import re
from functools import partial
from pathlib import Path

import click

from onnxkit._cli.options import model_argument, output_option
from onnxkit._cli.terminal import note, progress
from onnxkit._cli.verifying import Verifier, verify_option
from onnxkit._editing.convert import convert
from onnxkit._wording import counted, human_size


def _parse_size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(\d{0,20}\.?\d{1,20}) *(?:([kmgt])(i?))?b?", text.strip().lower()):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix) + 1 if prefix else 0
        if size := round(float(number) * (1024 if binary else 1000) ** power):
            return int(size)
    raise click.BadParameter(f"expected a size such as 2GB, 500MiB or 4096, found {text!r}")


@click.command("convert")
@model_argument
@output_option
@click.option("--external-data", is_flag=True, help="Put tensors of 1 KiB or more into a data file.")
@click.option("--inline", is_flag=True, help="Put all weights inside the model's file.")
@click.option(
    "--max-file-size",
    metavar="SIZE",
    callback=_parse_size,
    help="Use data files of at most this size, such as 2GB.",
)
@click.option("--opset", type=int, metavar="N", help="Bring the operators to this opset.")
@click.option(
    "--ir-version",
    type=int,
    metavar="N",
    help="Declare this IR version, or list what stands in the way. An old runtime may need --opset too.",
)
@click.option(
    "--drop-annotations",
    is_flag=True,
    help="Leave out the doc strings and metadata of nodes and values, which .onnxtxt cannot hold.",
)
@verify_option
def command(
    model: Path,
    output: Path,
    external_data: bool,
    inline: bool,
    max_file_size: int | None,
    opset: int | None,
    ir_version: int | None,
    drop_annotations: bool,
    verify: Verifier,
) -> None:
    """Change a model's layout, format, opset or IR version.

    Suffixes choose the formats: .onnx, .textproto, .json or .onnxtxt. Weights stay inline or
    external as they were, except that a model over 2 GiB gets external data.

    \b
    Examples:
      onnxkit convert model.onnx -o out.onnx --max-file-size 2GB
      onnxkit convert model.onnx -o model.json
    """
    if inline and (external_data or max_file_size):
        raise click.UsageError("--inline cannot be used with --external-data or --max-file-size.")
    with progress(f"Converting {model.name}"):
        written, *data_files = convert(
            model,
            output,
            external_data=external_data if external_data or inline else None,
            max_file_size=max_file_size,
            ir_version=ir_version,
            opset=opset,
            drop_annotations=drop_annotations,
            before_saving=partial(verify, model) if verify.is_wanted else None,
        )
    if written.is_file():
        note(f"Wrote {written} ({_total_size([written])}){_data_summary(data_files)}.")


def _total_size(paths: list[Path]) -> str:
    return human_size(sum(path.stat().st_size for path in paths))


def _data_summary(paths: list[Path]) -> str:
    if not paths:
        return ""
    return f" and {paths[0] if len(paths) == 1 else counted(len(paths), 'data file')} ({_total_size(paths)})"
