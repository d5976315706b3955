"""Names for the values that edits add."""

from collections.abc import Iterable

from onnxkit._graph import all_bodies, defined_names, output_names
from onnxkit._proto import Message, TensorAnnotation
from onnxkit._wire import find_all, rows


def value_names(root: Message) -> set[str]:
    """Every name that is defined, read or described in any scope at or below `root`."""
    names = annotated_names(root)
    for body in all_bodies(root):
        names.update(defined_names(body), output_names(body))
        names.update(name for (inputs,) in rows(body.node, "input") for name in inputs)
        names.update(name for (name,) in rows(body.value_info, "name"))
    return names


def annotated_names(root: Message) -> set[str]:
    """The tensors that the quantization annotations at or below `root` mention, parameters included."""
    names = set()
    for annotation in find_all(root, TensorAnnotation):
        names.add(annotation.tensor_name)
        names.update(entry.value for entry in annotation.quant_parameter_tensor_names)
    return names - {""}


def node_names(root: Message) -> set[str]:
    return {name for body in all_bodies(root) for (name,) in rows(body.node, "name") if name}


class FreshNames:
    """Hands out names that are not taken, each in constant time on average."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._last_suffix: dict[str, int] = {}

    def make(self, wanted: str) -> str:
        """`wanted` itself if it is free, else `wanted_2`, `wanted_3` and so on."""
        name = wanted
        while name in self.taken:
            suffix = self._last_suffix[wanted] = self._last_suffix.get(wanted, 1) + 1
            name = f"{wanted}_{suffix}"
        self.taken.add(name)
        return name
