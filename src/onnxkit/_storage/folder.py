"""The folder of a model, and the files in it that may be read or written as the model's data."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from onnxkit._proto import TensorProto
from onnxkit._storage.references import Fault, read_reference


def entry_path(path: str) -> str:
    """The one absolute name of a directory entry. A link in the last place is not followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


class DataFolder:
    """Turns the well-formed locations of one model into paths."""

    def __init__(self, base_dir: str, model_path: str | None = None) -> None:
        self.root = os.path.realpath(base_dir)
        self.model_path = model_path
        self._entries: dict[str, str] = {}

    @classmethod
    def of(cls, model_path: str) -> "DataFolder":
        return cls(os.path.dirname(model_path), model_path)

    def entry(self, location: str) -> str:
        """The directory entry that a location names, whether or not it exists."""
        if location not in self._entries:
            self._entries[location] = entry_path(os.path.join(self.root, os.path.normpath(location)))
        return self._entries[location]

    def files_of(self, tensors: Iterable[TensorProto]) -> dict[str, list[TensorProto]]:
        """External tensors by the entry of their file, less those that name no proper one."""
        files: dict[str, list[TensorProto]] = {}
        for tensor in tensors:
            with suppress(Fault):
                files.setdefault(self.entry(read_reference(tensor).location), []).append(tensor)
        return files

    def readable(self, location: str) -> str:
        """The regular file that holds a location's data."""
        path = self._contained(location)
        if os.path.islink(path):
            path = os.path.realpath(path)
            if not self._is_cached_with_model(path):
                raise Fault.in_file(location, "is a symbolic link. Put the file itself beside the model.")
        try:
            mode = os.stat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            raise Fault.in_file(location, f"is missing from {self.root}.") from None
        except OSError as error:
            raise Fault.in_file(location, f"cannot be opened: {error.strerror}.") from None
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe, socket or device"
            raise Fault.in_file(location, f"is {kind}, not a regular file.")
        return path

    def writable(self, location: str) -> str:
        """The entry that a new data file takes the place of. A cache's link is replaced, not followed."""
        path = self._contained(location)
        if self.is_model(path):
            raise Fault.in_file(location, "is the model's own file.")
        if os.path.lexists(path):
            self.readable(location)
        elif not os.path.isdir(os.path.dirname(path)):
            raise Fault.in_file(location, f"needs the folder {os.path.dirname(path)}, and there is none.")
        return path

    def is_model(self, entry: str) -> bool:
        # Many file systems take names that differ in case for the same.
        return self.model_path is not None and entry.casefold() == entry_path(self.model_path).casefold()

    def _contained(self, location: str) -> str:
        path = self.entry(location)
        if not _is_inside(path, self.root):
            raise Fault.in_file(location, "leads through a link to a place outside the model's folder.")
        return path

    def _is_cached_with_model(self, target: str) -> bool:
        """Whether the model is a link too, into the folder of `target`, as in the Hugging Face cache."""
        folder = os.path.dirname(target)
        if self.model_path is not None:
            models = [self.model_path]
        elif os.path.basename(folder) == "blobs":
            # With only a folder to go by, any model in it will do, but only in that cache's layout.
            models = [item.path for item in os.scandir(self.root) if item.name.lower().endswith(".onnx")]
        else:
            return False
        return any(os.path.islink(m) and os.path.dirname(os.path.realpath(m)) == folder for m in models)
