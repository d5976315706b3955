"""The base classes of a runtime's backend. They check what they are given, and run nothing."""

import collections
from collections.abc import Sequence
from typing import Any

from onnxkit import checker
from onnxkit._proto import IR_VERSION, ModelProto, NodeProto


class DeviceType:
    CPU = 0
    CUDA = 1


class Device:
    """A device, from text such as "CPU" or "CUDA:1"."""

    def __init__(self, device: str) -> None:
        kind, _, number = device.partition(":")
        self.type: int = getattr(DeviceType, kind)
        self.device_id = int(number or 0)


def namedtupledict(typename: str, field_names: Sequence[str], *args: Any, **kwargs: Any) -> Any:
    """A class of named tuples that can also be indexed by name, even by one that is no identifier."""
    positions = {name: position for position, name in enumerate(field_names)}

    def item(self: tuple[Any, ...], key: Any) -> Any:
        return tuple.__getitem__(self, positions[key] if isinstance(key, str) else key)

    base = collections.namedtuple(typename, field_names, *args, **{"rename": True, **kwargs})  # type: ignore[misc]
    return type(typename, (base,), {"__getitem__": item, "__slots__": ()})


class BackendRep:
    """A model that a backend has prepared, to be run many times."""

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        return (None,)


class Backend:
    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return True

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return True

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep | None:
        checker.check_model(model)
        return None

    @classmethod
    def run_model(cls, model: ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        prepared = cls.prepare(model, device, **kwargs)
        if prepared is None:
            raise NotImplementedError(f"{cls.__name__}.prepare() gives nothing that could be run.")
        return prepared.run(inputs)

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...] | None:
        context = checker.DEFAULT_CONTEXT
        if "opset_version" in kwargs:
            context = checker.C.CheckerContext()
            context.ir_version, context.opset_imports = IR_VERSION, {"": kwargs["opset_version"]}
        checker.check_node(node, context)
        return None
