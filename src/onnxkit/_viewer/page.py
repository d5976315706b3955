"""One self-contained HTML page for a model."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from onnxkit._wording import printable
from onnxkit.errors import MissingDependencyError

if TYPE_CHECKING:
    from onnxkit._reports.subject import Source

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("viewer.css", "graph.css", "panel.css")
_SCRIPTS = ("model.js", "dom.js", "camera.js", "drawing.js", "panel.js", "search.js", "viewer.js")


@dataclass(frozen=True)
class Page:
    """A drawing of a model. A notebook shows it inline."""

    html: str = field(repr=False)
    """The whole document. It needs no other file and no network."""
    _drawn_from: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file, atomically. It may not replace a file that it was drawn from."""
        from onnxkit._storage import write_file

        write_file(path, self.html.encode(), models=self._drawn_from)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and keys apart from the notebook's.
        style = "width: 100%; height: 640px; border: 1px solid #8884; border-radius: 6px"
        document = html.escape(self.html)
        return f'<iframe title="Model" sandbox="allow-scripts" style="{style}" srcdoc="{document}"></iframe>'


def view(model_or_path: Source, *, diff: Source | None = None, dims: Mapping[str, int] | None = None) -> Page:
    """Draw a model, which may be broken. It is not changed, and its weights stay out of the page.

    Args:
        model_or_path: A model or its file.
        diff: Another model. What it adds, removes and changes is coloured.
        dims: Sizes for the inputs' symbolic dimensions, which turn shapes and costs into numbers.
    """
    _require_extra()
    from onnxkit._reports.subject import open_source
    from onnxkit._shapes import input_symbols, require_symbols
    from onnxkit._viewer.export import export
    from onnxkit._viewer.folding import fold
    from onnxkit._viewer.marking import mark_differences, mark_findings
    from onnxkit._viewer.reading import read_scene

    scene = read_scene(open_source(model_or_path), dims or {})
    require_symbols(dims or {}, input_symbols(scene.opened.model.graph))
    mark_findings(scene)
    if diff is not None:
        mark_differences(scene, model_or_path, diff, dims or {})
    fold(scene)
    files = (
        str(Path(path).absolute()) for path in (model_or_path, diff) if isinstance(path, str | os.PathLike)
    )
    return Page(_document(scene.root.title, export(scene)), tuple(files))


def _require_extra() -> None:
    try:
        import fast_sugiyama  # noqa: F401
    except ImportError as error:
        raise MissingDependencyError(
            'Drawing a model needs the "view" extra. Run `pip install ".[view]"` in the onnxkit '
            "folder, or `pip install fast-sugiyama`."
        ) from error


def _document(title: str, data: object) -> str:
    parts = {
        "title": html.escape(printable(title)),
        "style": "\n".join(map(_asset, _STYLES)),
        # Without a "<", no string can end the script element or open a comment in it.
        "data": json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        "script": "\n".join(map(_asset, _SCRIPTS)),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _asset("page.html"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")
