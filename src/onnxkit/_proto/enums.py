"""The enums of ONNX. A message class inherits the constants of the enums that it declares."""

from typing import Any

from onnxkit._proto.base import descriptors


class Enum:
    """The names and numbers of an enum, with protobuf's Python API."""

    ValueType = int

    def __init__(self, full_name: str, constants: type) -> None:
        self._full_name = full_name
        self._numbers = {name: number for name, number in vars(constants).items() if name.isupper()}
        self._names = {number: name for name, number in self._numbers.items()}
        vars(self).update(self._numbers)

    def Name(self, number: int) -> str:
        if number in self._names:
            return self._names[number]
        if not isinstance(number, int):
            raise TypeError(f"{self._full_name} takes an int, found {type(number).__name__}")
        raise ValueError(f"{self._full_name} has no value {number}")

    def Value(self, name: str) -> int:
        if name not in self._numbers:
            raise ValueError(f"{self._full_name} has no name {name!r}")
        number: int = self._numbers[name]
        return number

    def keys(self) -> list[str]:
        return list(self._numbers)

    def values(self) -> list[int]:
        return list(self._numbers.values())

    def items(self) -> list[tuple[str, int]]:
        return list(self._numbers.items())

    @property
    def DESCRIPTOR(self) -> Any:
        return descriptors().enum_descriptor(self._full_name)

    def __getattr__(self, name: str) -> int:
        # Only reached for a name that is not a constant. It tells mypy the type of those that are.
        raise AttributeError(name)

    # Programs write `TensorProto.DataType | None` in annotations.
    def __or__(self, other: Any) -> Any:
        return int | other

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<enum {self._full_name}>"


class IrVersions:
    _START_VERSION = 0
    IR_VERSION_2017_10_10 = 1
    IR_VERSION_2017_10_30 = 2
    IR_VERSION_2017_11_3 = 3
    IR_VERSION_2019_1_22 = 4
    IR_VERSION_2019_3_18 = 5
    IR_VERSION_2019_9_19 = 6
    IR_VERSION_2020_5_8 = 7
    IR_VERSION_2021_7_30 = 8
    IR_VERSION_2023_5_5 = 9
    IR_VERSION_2024_3_25 = 10
    IR_VERSION_2025_05_12 = 11
    IR_VERSION_2025_08_26 = 12
    IR_VERSION_2025_11_06 = 13
    IR_VERSION = 14


class OperatorStatuses:
    EXPERIMENTAL = 0
    STABLE = 1


class AttributeTypes:
    __slots__ = ()

    UNDEFINED = 0
    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    SPARSE_TENSOR = 11
    TYPE_PROTO = 13
    FLOATS = 6
    INTS = 7
    STRINGS = 8
    TENSORS = 9
    GRAPHS = 10
    SPARSE_TENSORS = 12
    TYPE_PROTOS = 14


class ElementTypes:
    __slots__ = ()

    UNDEFINED = 0
    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    DOUBLE = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8E4M3FN = 17
    FLOAT8E4M3FNUZ = 18
    FLOAT8E5M2 = 19
    FLOAT8E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4E2M1 = 23
    FLOAT8E8M0 = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6E2M3 = 27
    FLOAT6E3M2 = 28


class DataLocations:
    __slots__ = ()

    DEFAULT = 0
    EXTERNAL = 1


class ContainedTypes:
    __slots__ = ()

    UNDEFINED = 0
    TENSOR = 1
    SPARSE_TENSOR = 2
    SEQUENCE = 3
    MAP = 4
    OPTIONAL = 5


Version = Enum("Version", IrVersions)
OperatorStatus = Enum("OperatorStatus", OperatorStatuses)
IR_VERSION = IrVersions.IR_VERSION
