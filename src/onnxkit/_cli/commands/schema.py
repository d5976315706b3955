"""`onnxkit schema`"""

import typing
from pathlib import Path

import click

from onnxkit import schema
from onnxkit._cli.options import OUTPUT, json_option
from onnxkit._cli.terminal import print_json
from onnxkit._storage import write_file
from onnxkit._viewer.message_map import Format
from onnxkit.errors import SchemaError


@click.command("schema")
@click.argument("message", required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(typing.get_args(Format)),
    help="What to draw. The default is tree, or the suffix of the output: .dot, .svg or .html.",
)
@click.option("-o", "--output", type=OUTPUT, help="Write to this file instead of printing.")
@json_option
def command(message: str | None, format_name: Format | None, output: Path | None, as_json: bool) -> None:
    """Draw which ONNX message contains which.

    The map starts from ModelProto and SequenceProto, or from MESSAGE. In the
    tree, (↑) marks a message that is expanded further up. The fields format
    lists numbers, types and IR versions. svg and html need Graphviz.

    \b
    Examples:
      onnxkit schema
      onnxkit schema TensorProto --format fields
      onnxkit schema --format html -o messages.html
    """
    if as_json and (format_name or output):
        raise click.UsageError("--json prints the fields, and takes neither --format nor --output.")
    try:
        if as_json:
            print_json({"messages": schema.describe(message)})
            return
        drawing = schema.draw(message, format_name or _format_for(output))
    except SchemaError as error:
        raise click.BadParameter(str(error), param_hint="MESSAGE") from None
    if output is None:
        click.echo(drawing, nl=False)
        return
    write_file(output, drawing.encode())


def _format_for(output: Path | None) -> Format:
    formats: dict[str, Format] = {".dot": "dot", ".svg": "svg", ".html": "html"}
    return formats.get(output.suffix.lower(), "tree") if output else "tree"
