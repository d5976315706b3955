"""The way round the 2 GiB limit in `onnx`: a model whose large weights are kept beside it as arrays.

Such a weight is an external tensor whose location starts with "#". onnxkit has no such limit, so
here the arrays simply go into the model when it is checked or saved.
"""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnxkit import _storage, checker, helper
from onnxkit._proto import GraphProto, ModelProto, TensorProto
from onnxkit._storage import references
from onnxkit._tensors import Array, from_array, to_array
from onnxkit._wire import adopt_bytes, find_all, view_bytes
from onnxkit._wording import quoted


def make_large_tensor_proto(
    location: str, tensor_name: str, tensor_type: int, shape: tuple[int, ...]
) -> TensorProto:
    """A tensor that stands for the array which a container holds under `location`."""
    tensor = TensorProto(name=tensor_name, data_type=tensor_type, dims=shape)
    references.set_reference(tensor, references.Reference(location, None, None))
    return tensor


class ModelContainer:
    def __init__(self) -> None:
        self.model_proto = ModelProto()
        self.large_initializers: dict[str, Array] = {}

    def enumerate_graph_protos(self) -> Iterable[GraphProto]:
        return find_all(self.model_proto.graph, GraphProto)

    def is_in_memory_external_initializer(self, name: str) -> bool:
        return name.startswith("#")

    def set_large_initializers(self, large_initializers: dict[str, Array]) -> None:
        if wrong := [name for name in large_initializers if not self.is_in_memory_external_initializer(name)]:
            raise ValueError(
                f'The location of a large initializer starts with "#", unlike {quoted(wrong[0])}.'
            )
        self.large_initializers = large_initializers

    def check_large_initializers(self) -> None:
        for tensor in _storage.external_tensors(self.model_proto):
            self._array_of(tensor)

    def check_model(self) -> None:
        checker.check_model(self._whole_model())

    def save(self, file_path: str, all_tensors_to_one_file: bool = False) -> ModelProto:
        """Write the model with its weights as external data, and return it as it is on disk."""
        _storage.save(
            self._whole_model(),
            file_path,
            save_as_external_data=True,
            all_tensors_to_one_file=all_tensors_to_one_file,
            size_threshold=min((array.nbytes for array in self.large_initializers.values()), default=1024),
        )
        return _storage.load(file_path, load_external_data=False)

    def load(self, file_path: str, load_large_initializers: bool = True) -> None:
        self.model_proto = _storage.load(file_path, load_external_data=False)
        self.large_initializers = {}
        if not load_large_initializers:
            return
        tensors = _storage.external_tensors(self.model_proto)
        whole = copy.copy(self.model_proto)
        loaded = _storage.external_tensors(whole)
        _storage.load_external_data_for_model(whole, str(Path(file_path).parent))
        for index, (tensor, filled) in enumerate(zip(tensors, loaded, strict=True)):
            references.set_reference(tensor, references.Reference(f"#t{index}", None, None))
            self.large_initializers[f"#t{index}"] = to_array(filled)

    def _array_of(self, tensor: TensorProto) -> Array:
        location = references.read_entries(tensor).get("location", "")
        if location not in self.large_initializers:
            raise RuntimeError(
                f"Tensor {quoted(tensor.name)} is at {quoted(location)}, which holds no array."
            )
        return self.large_initializers[location]

    def _whole_model(self) -> ModelProto:
        model = copy.copy(self.model_proto)
        for tensor in _storage.external_tensors(model):
            adopt_bytes(tensor, "raw_data", view_bytes(from_array(self._array_of(tensor)), "raw_data"))
            references.mark_inline(tensor)
        return model


def make_large_model(
    graph: GraphProto, large_initializers: dict[str, Array] | None = None, **kwargs: Any
) -> ModelContainer:
    container = ModelContainer()
    container.model_proto = helper.make_model(graph, **kwargs)
    container.set_large_initializers(large_initializers or {})
    container.check_large_initializers()
    return container
