"""One self-contained HTML page for a model."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from onnxkit._storage import unmaps_files
from onnxkit._wording import printable
from onnxkit.errors import MissingDependencyError

if TYPE_CHECKING:
    from onnxkit._reports.subject import Source
    from onnxkit._running import Inputs
    from onnxkit._viewer.scene import Scene

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("viewer.css", "graph.css", "panel.css")
_SCRIPTS = (
    *("model.js", "dom.js", "gestures.js", "camera.js", "drawing.js", "colouring.js", "notes.js"),
    *("rankings.js", "panel.js", "search.js", "address.js", "theme.js", "viewer.js"),
)


@dataclass(frozen=True)
class Page:
    """A drawing of a model. A notebook shows it inline."""

    html: str = field(repr=False)
    """The whole document. It needs no other file and no network."""
    _drawn_from: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _run_on: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file, atomically. It may not replace a file that it was drawn from."""
        from onnxkit._storage import write_file

        write_file(path, self.html.encode(), models=self._drawn_from, also_read=self._run_on)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and keys apart from the notebook's.
        style = "width: 100%; height: 640px; border: 1px solid #8884; border-radius: 6px"
        document = html.escape(self.html)
        return f'<iframe title="Model" sandbox="allow-scripts" style="{style}" srcdoc="{document}"></iframe>'


@unmaps_files
def view(
    model_or_path: Source,
    *,
    diff: Source | None = None,
    dims: Mapping[str, int] | None = None,
    assume: Sequence[str] = (),
    run: bool = False,
    profile: bool = False,
    inputs: Inputs | None = None,
) -> Page:
    """Draw a model, which may be broken. It is not changed, and its weights stay out of the page.

    Args:
        model_or_path: A model or its file.
        diff: Another model. What it adds, removes and changes is coloured.
        dims: Sizes for symbolic dimensions, which turn shapes and costs into numbers.
        assume: Facts about the symbols, such as `past + seq <= 1024`, that shorten the formulas.
        run: Run the model and `diff` side by side, and colour each node by its error.
        profile: Run the model, and colour each node by its time.
        inputs: What to run on, as for `running.run`. What they lack is generated.
    """
    if run and diff is None:
        raise ValueError("`run` compares two models. Give the other one as `diff`.")
    if inputs is not None and not (run or profile):
        raise ValueError("`inputs` are only used with `run` or `profile`.")
    _require_extra()
    from onnxkit._reports.subject import open_source
    from onnxkit._validation import check_loaded
    from onnxkit._viewer import export, folding, marking, reading, weights

    opened = open_source(model_or_path, assume=assume)
    findings = check_loaded(opened.model, opened.path)
    weights.map_data_files(opened)
    scene = reading.read_scene(opened, dims or {})
    marking.mark_findings(scene, findings)
    if diff is not None:
        _compare(scene, model_or_path, diff, dims or {})
    if run or profile:
        _measure(scene, model_or_path, diff if run else None, dims or {}, inputs, profile=profile)
    folding.fold(scene)
    files = (
        str(Path(path).absolute()) for path in (model_or_path, diff) if isinstance(path, str | os.PathLike)
    )
    samples = [Path(inputs).absolute()] if isinstance(inputs, str | os.PathLike) else []
    run_on = (path for sample in samples for path in (sample, *sample.rglob("*")))
    return Page(_document(scene.root.title, export.export(scene)), tuple(files), tuple(run_on))


def _compare(scene: Scene, source: Source, other_source: Source, dims: Mapping[str, int]) -> None:
    """The other model gets those sizes and assumptions that speak only of its inputs."""
    from onnxkit._reports.diff import compare
    from onnxkit._reports.subject import open_source
    from onnxkit._shapes import input_symbols, parse_assumption, symbols_of
    from onnxkit._viewer import marking, reading

    other = open_source(other_source, with_data=True)
    known = set(input_symbols(other.model.graph))
    assume = tuple(
        text
        for text in scene.opened.assume
        if all(symbols_of(left) | symbols_of(right) <= known for left, right, _ in parse_assumption(text))
    )
    sizes = {name: size for name, size in dims.items() if name in known}
    other_scene = reading.read_scene(replace(other, assume=assume), sizes)
    marking.mark_differences(scene, other_scene, compare(source, other_source))


def _measure(
    scene: Scene,
    source: Source,
    other: Source | None,
    dims: Mapping[str, int],
    inputs: Inputs | None,
    *,
    profile: bool,
) -> None:
    from onnxkit._running import compare_layers, run
    from onnxkit._shapes import input_symbols
    from onnxkit._viewer import marking

    # A size that depends on the data cannot be chosen for a run.
    known, assume = input_symbols(scene.opened.model.graph), scene.opened.assume
    sizes = {name: size for name, size in dims.items() if name in known}
    if other is not None:
        marking.mark_errors(scene, compare_layers(source, other, inputs, dims=sizes, assume=assume))
    if profile:
        marking.mark_times(scene, run(source, inputs, dims=sizes, assume=assume, profile=True))


def _require_extra() -> None:
    try:
        import fast_sugiyama  # noqa: F401
    except ImportError as error:
        raise MissingDependencyError(
            'Drawing a model needs the "view" extra. Run `pip install ".[view]"` in the onnxkit '
            "folder, or `pip install fast-sugiyama`."
        ) from error


def _document(title: str, data: object) -> str:
    return fill_in(
        "page.html",
        title=html.escape(printable(title)),
        style=assets(*_STYLES),
        # Without a "<", no string can end the script element or open a comment in it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=assets(*_SCRIPTS),
    )


def fill_in(template: str, **parts: str) -> str:
    """An asset with each `{{name}}` replaced."""
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], assets(template))


def assets(*names: str) -> str:
    return "\n".join((_ASSETS / name).read_text("utf-8") for name in names)
