"""The ONNX data model for Python: open, inspect, check, edit and save any ONNX file, at any size."""

import importlib
from typing import TYPE_CHECKING

from onnxkit._proto import (
    IR_VERSION,
    AttributeProto,
    DeviceConfigurationProto,
    FunctionProto,
    GraphProto,
    IntIntListEntryProto,
    MapProto,
    ModelProto,
    NodeDeviceConfigurationProto,
    NodeProto,
    OperatorProto,
    OperatorSetIdProto,
    OperatorSetProto,
    OperatorStatus,
    OptionalProto,
    SequenceProto,
    ShardedDimProto,
    ShardingSpecProto,
    SimpleShardedDimProto,
    SparseTensorProto,
    StringStringEntryProto,
    TensorAnnotation,
    TensorProto,
    TensorShapeProto,
    TrainingInfoProto,
    TypeProto,
    ValueInfoProto,
    Version,
)
from onnxkit.errors import DecodeError, OnnxkitError

__version__ = "0.1.0"

ONNX_ML = True
EXPERIMENTAL = OperatorStatus.EXPERIMENTAL
STABLE = OperatorStatus.STABLE
IR_VERSION_2017_10_10 = Version.IR_VERSION_2017_10_10
IR_VERSION_2017_10_30 = Version.IR_VERSION_2017_10_30
IR_VERSION_2017_11_3 = Version.IR_VERSION_2017_11_3
IR_VERSION_2019_1_22 = Version.IR_VERSION_2019_1_22
IR_VERSION_2019_3_18 = Version.IR_VERSION_2019_3_18
IR_VERSION_2019_9_19 = Version.IR_VERSION_2019_9_19
IR_VERSION_2020_5_8 = Version.IR_VERSION_2020_5_8
IR_VERSION_2021_7_30 = Version.IR_VERSION_2021_7_30
IR_VERSION_2023_5_5 = Version.IR_VERSION_2023_5_5
IR_VERSION_2024_3_25 = Version.IR_VERSION_2024_3_25
IR_VERSION_2025_05_12 = Version.IR_VERSION_2025_05_12
IR_VERSION_2025_08_26 = Version.IR_VERSION_2025_08_26
IR_VERSION_2025_11_06 = Version.IR_VERSION_2025_11_06

# The rest is imported on first use, so that `import onnxkit` costs only the messages.
_LAZY = {
    "_storage": (
        "load",
        "load_model",
        "save",
        "save_model",
        "load_from_string",
        "load_model_from_string",
        "load_tensor",
        "load_tensor_from_string",
        "save_tensor",
        "load_external_data_for_model",
        "convert_model_to_external_data",
        "write_external_data_tensors",
        "export_weights",
        "import_weights",
    ),
    "_formats": ("read_delimited", "write_delimited"),
    "_tensors": ("split_tensor", "join_segments"),
    "_operators": ("min_ir_version",),
    "_shapes.coverage": ("infer",),
    "_validation.api": ("check", "Finding"),
    "_editing.convert": ("convert",),
    "_viewer": ("view",),
    "_alias": ("install_as_onnx", "to_onnx", "from_onnx"),
}

if TYPE_CHECKING:
    from onnxkit import (  # noqa: F401
        checker,
        compose,
        defs,
        editing,
        errors,
        external_data_helper,
        helper,
        inliner,
        numpy_helper,
        parser,
        printer,
        reports,
        schema,
        serialization,
        shape_inference,
        shapes,
        utils,
        version_converter,
    )
    from onnxkit._alias import from_onnx, install_as_onnx, to_onnx
    from onnxkit._editing.convert import convert
    from onnxkit._formats import read_delimited, write_delimited
    from onnxkit._operators import min_ir_version
    from onnxkit._shapes.coverage import infer
    from onnxkit._storage import (
        convert_model_to_external_data,
        export_weights,
        import_weights,
        load,
        load_external_data_for_model,
        load_from_string,
        load_model,
        load_model_from_string,
        load_tensor,
        load_tensor_from_string,
        save,
        save_model,
        save_tensor,
        write_external_data_tensors,
    )
    from onnxkit._tensors import join_segments, split_tensor
    from onnxkit._validation.api import Finding, check
    from onnxkit._viewer import view
else:

    def __getattr__(name):
        for package, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"onnxkit.{package}"), name)
                return globals()[name]
        if name.isidentifier() and not name.startswith("_"):
            try:
                return importlib.import_module(f"onnxkit.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"onnxkit.{name}":
                    raise
        raise AttributeError(f"module 'onnxkit' has no attribute {name!r}")


__all__ = [
    "EXPERIMENTAL",
    "IR_VERSION",
    "IR_VERSION_2017_10_10",
    "IR_VERSION_2017_10_30",
    "IR_VERSION_2017_11_3",
    "IR_VERSION_2019_1_22",
    "IR_VERSION_2019_3_18",
    "IR_VERSION_2019_9_19",
    "IR_VERSION_2020_5_8",
    "IR_VERSION_2021_7_30",
    "IR_VERSION_2023_5_5",
    "IR_VERSION_2024_3_25",
    "IR_VERSION_2025_05_12",
    "IR_VERSION_2025_08_26",
    "IR_VERSION_2025_11_06",
    "ONNX_ML",
    "STABLE",
    "AttributeProto",
    "DecodeError",
    "DeviceConfigurationProto",
    "Finding",
    "FunctionProto",
    "GraphProto",
    "IntIntListEntryProto",
    "MapProto",
    "ModelProto",
    "NodeDeviceConfigurationProto",
    "NodeProto",
    "OnnxkitError",
    "OperatorProto",
    "OperatorSetIdProto",
    "OperatorSetProto",
    "OperatorStatus",
    "OptionalProto",
    "SequenceProto",
    "ShardedDimProto",
    "ShardingSpecProto",
    "SimpleShardedDimProto",
    "SparseTensorProto",
    "StringStringEntryProto",
    "TensorAnnotation",
    "TensorProto",
    "TensorShapeProto",
    "TrainingInfoProto",
    "TypeProto",
    "ValueInfoProto",
    "Version",
    "check",
    "convert",
    "convert_model_to_external_data",
    "export_weights",
    "from_onnx",
    "import_weights",
    "infer",
    "install_as_onnx",
    "join_segments",
    "load",
    "load_external_data_for_model",
    "load_from_string",
    "load_model",
    "load_model_from_string",
    "load_tensor",
    "load_tensor_from_string",
    "min_ir_version",
    "read_delimited",
    "save",
    "save_model",
    "save_tensor",
    "split_tensor",
    "to_onnx",
    "view",
    "write_delimited",
    "write_external_data_tensors",
]
