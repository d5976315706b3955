"""`onnx.utils`: extracting part of a model. `editing.cut` does the work."""

import copy
from collections.abc import Sequence
from pathlib import Path

from onnxkit import checker
from onnxkit._editing.as_onnx import cut_exactly
from onnxkit._proto import PROTOBUF_LIMIT, ModelProto, require_message
from onnxkit._shapes.coverage import infer
from onnxkit._storage import StrPath, open_model, unmaps_files, write_model
from onnxkit.errors import EditError

__all__ = ["Extractor", "extract_model"]


class Extractor:
    """Cuts parts out of one model, which stays as it is and needs no `value_info`."""

    def __init__(self, model: ModelProto) -> None:
        require_message(model, ModelProto)
        self.model = model
        self.graph = model.graph

    def extract_model(self, input_names: Sequence[str], output_names: Sequence[str]) -> ModelProto:
        """A new model that computes the outputs from the inputs."""
        part = copy.copy(self.model)
        cut_exactly(part, input_names, output_names)
        part.producer_name = "onnx.utils.extract_model"
        part.ClearField("producer_version")
        return part


@unmaps_files
def extract_model(
    input_path: StrPath,
    output_path: StrPath,
    input_names: Sequence[str],
    output_names: Sequence[str],
    check_model: bool = True,
    infer_shapes: bool = True,
) -> None:
    """Write the part of a model that lies between some of its values.

    Args:
        input_path: The model's file.
        output_path: Another file. The weights go inside it, unless they take over 2 GiB.
        input_names: The values to start from.
        output_names: The values to compute.
        check_model: Whether to check the part before it is written.
        infer_shapes: Whether to record the types of the inner values. Inputs and outputs always get theirs.
    """
    if Path(output_path).exists() and Path(output_path).samefile(input_path):
        raise EditError(f"{output_path} is the model that is being read. Choose another output.")
    part = Extractor(open_model(input_path)).extract_model(input_names, output_names)
    if infer_shapes:
        infer(part)
    if check_model:
        checker.check_model(part)
    write_model(part, output_path, like=input_path, external_data=part.ByteSize() > PROTOBUF_LIMIT)
