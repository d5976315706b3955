"""`onnxkit check`"""

import sys
import textwrap
from pathlib import Path

import click

from onnxkit._cli.options import PATH, json_option
from onnxkit._cli.terminal import describe_error, note, print_json, progress, say, styled
from onnxkit._cli.windows import with_wildcards_expanded
from onnxkit._validation import CODES
from onnxkit._validation.api import Finding, check
from onnxkit._wording import counted, quoted, suggestion
from onnxkit.errors import OnnxkitError

_COLOURS = {"error": "red", "warning": "yellow"}


def _known_codes(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    for code in given:
        if code not in CODES:
            raise click.BadParameter(f"{quoted(code)} is not a code.{suggestion(code, CODES)}")
    return given


@click.command("check")
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@click.option(
    "--ignore",
    "ignored",
    metavar="CODE",
    multiple=True,
    callback=_known_codes,
    help="Drop the findings of one kind. May be repeated.",
)
@json_option
def command(models: tuple[Path, ...], strict: bool, ignored: tuple[str, ...], as_json: bool) -> None:
    """Find every fault of each model, and say where and why.

    Exits 1 if there is an error. The weights are not loaded.

    \b
    Example:
      onnxkit check model.onnx --strict --ignore unused-input
    """
    paths = with_wildcards_expanded(models)
    if as_json and len(paths) > 1:
        raise click.UsageError("--json takes one model.")
    failed = False
    for model in paths:
        try:
            with progress(f"Checking {model.name}"):
                findings = [finding for finding in check(model) if finding.code not in ignored]
        except (OnnxkitError, OSError) as error:
            note(f"Error: {describe_error(error)}")
            failed = True
            continue
        if as_json:
            print_json({"findings": findings})
        else:
            _print_findings(model, findings)
        failed |= any(strict or finding.severity == "error" for finding in findings)
    if failed:
        sys.exit(1)


def _print_findings(model: Path, findings: list[Finding]) -> None:
    for finding in findings:
        label = styled(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
        click.echo(f"{label} {finding.path}")
        # A name stays whole, so that it can be copied.
        for line in textwrap.wrap(finding.message, 78, break_long_words=False, break_on_hyphens=False):
            say(f"  {line}")
    errors = sum(finding.severity == "error" for finding in findings)
    summary = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
    say(f"{model}: {summary if findings else 'no errors or warnings'}", bold=True)
