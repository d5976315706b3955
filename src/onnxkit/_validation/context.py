"""What the rules need to know of the place that they look at."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from onnxkit._graph import FunctionKey
from onnxkit._proto import AttributeProto, FunctionProto
from onnxkit._validation.codes import Level
from onnxkit._validation.report import Report


@dataclass(frozen=True)
class Options:
    """The switches of `checker.check_model`, and where the model came from."""

    model_path: str | None = None
    data_files: bool = True
    opset_compatibility: bool = True
    custom_domains: bool = False

    @property
    def data_path(self) -> str | None:
        """The model's path, if the data files beside it may be opened."""
        return self.model_path if self.data_files else None


@dataclass(frozen=True)
class Context:
    report: Report
    ir_version: int
    opsets: Mapping[str, int | None]
    """The version of each domain, or None where the import is at fault and has been reported."""
    options: Options = Options()
    functions: Mapping[FunctionKey, FunctionProto] = field(default_factory=dict)
    function: FunctionProto | None = None
    """The function whose body or default this is."""
    parameters: Mapping[str, AttributeProto | None] | None = None
    """The attributes that may be referred to, with their defaults. None outside a function's body."""
    in_subgraph: bool = False
    sound_calls: set[object] = field(default_factory=set, init=False)
    """The signatures of the nodes that have passed here. Large graphs repeat a few."""

    @cached_property
    def nested(self) -> "Context":
        """The one context of all the subgraphs."""
        return self if self.in_subgraph else replace(self, in_subgraph=True)

    @property
    def thorough(self) -> bool:
        """Whether to run the rules that `onnx` has no part of."""
        return self.report.level == Level.BEYOND
