"""A report is asked of a model in memory, or of a file."""

import os
from typing import NamedTuple, TypeAlias

from onnxkit._proto import ModelProto, require_message
from onnxkit._storage import open_model

Source: TypeAlias = ModelProto | str | os.PathLike[str]


class Opened(NamedTuple):
    model: ModelProto
    path: str | None


def open_source(source: Source, *, with_data: bool = False) -> Opened:
    """Map a file. Unless `with_data` is set, its data files need not exist."""
    if isinstance(source, str | os.PathLike):
        return Opened(open_model(source, load_external_data=with_data), os.fspath(source))
    require_message(source, ModelProto)
    return Opened(source, None)
