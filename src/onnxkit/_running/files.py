"""Input sets in files, and values written to one."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from onnxkit._proto import MapProto, OptionalProto, SequenceProto
from onnxkit._running.session import Values
from onnxkit._shapes import Value
from onnxkit._storage import load_tensor, read_array
from onnxkit._tensors import element_type_of, np, to_array, to_dict, to_list, to_optional
from onnxkit._wording import counted
from onnxkit.errors import DecodeError, RunError

_CONTAINERS: dict[str, tuple[Any, Any]] = {
    "sequence": (SequenceProto, to_list),
    "map": (MapProto, to_dict),
    "optional": (OptionalProto, to_optional),
}


def read_sets(path: Path, ports: Mapping[str, Value]) -> Iterator[tuple[str, Values]]:
    """Each set at or in `path`, with where it is. `ports` are the inputs without a default, in order."""
    if not path.is_dir():
        yield str(path), _read_arrays(path, ports)
    elif files := _test_files(path):
        yield str(path), _read_test_data(files, ports)
    else:
        entries = sorted(path.iterdir(), key=_in_natural_order)
        sets = [e for e in entries if e.suffix.lower() in (".npz", ".npy") or (e.is_dir() and _test_files(e))]
        if not sets:
            raise RunError(f"{path} holds no .npz file, and no test data such as input_0.pb.")
        for entry in sets:
            yield from read_sets(entry, ports)


def write_npz(file: IO[bytes], values: Mapping[str, Any]) -> None:
    """An item of a sequence or a map goes under `name/index` or `name/key`. Nothing is pickled."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in _flattened(values):
            element = element_type_of(array.dtype)
            if element.kind == "string":
                array = array.astype(str)
            elif element.module != "numpy":
                array = array.view(f"V{array.itemsize}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, list | dict):
            yield from _flattened(
                dict(enumerate(value)) if isinstance(value, list) else value, f"{prefix}{key}/"
            )
        elif value is not None:
            yield f"{prefix}{key}", np.asarray(value)


def _read_arrays(path: Path, ports: Mapping[str, Value]) -> Values:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"PK", np.lib.format.MAGIC_PREFIX)):
            raise DecodeError(f"{path} is not an .npz file. For ONNX test data, give its folder.")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DecodeError(f"{path} cannot be read: {error}") from None
    if not arrays:
        raise RunError(f"{path} holds no arrays.")
    # These are NumPy's names for arrays that were saved without one.
    by_position = {f"arr_{position}": name for position, name in enumerate(ports)}
    return {key if key in ports else by_position.get(key, key): array for key, array in arrays.items()}


def _test_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("input_*.pb"), key=_in_natural_order)


def _read_test_data(files: list[Path], ports: Mapping[str, Value]) -> Values:
    """A file goes by the name inside it if the model has such an input, and else by its position."""
    names, values = list(ports), {}
    for position, file in enumerate(files):
        kind = ports[names[position]].kind if position < len(names) else "tensor"
        if kind in _CONTAINERS:
            cls, read = _CONTAINERS[kind]
            message = cls.FromString(file.read_bytes())
            value = read(message, to_array)
        else:
            message = load_tensor(file)
            value = read_array(message, os.fspath(file.parent))
        if not message.name and position >= len(names):
            raise RunError(f"{file} is one too many: the model needs {counted(len(names), 'input')}.")
        values[message.name if message.name in ports or position >= len(names) else names[position]] = value
    return values


def _in_natural_order(path: Path) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]
