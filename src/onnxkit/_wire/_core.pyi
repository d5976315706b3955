from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar, overload

from typing_extensions import Buffer as _Bytes

_T = TypeVar("_T")
_M = TypeVar("_M", bound=Message)
_Kind: TypeAlias = Literal[
    "int32", "int64", "uint64", "enum", "float", "double", "string", "bytes", "message"
]

MAX_DEPTH: int

class Field(Generic[_T]):
    """One field of a message class: a row of the field table, and the descriptor that reaches it."""

    name: str
    number: int
    kind: _Kind
    repeated: bool
    packed: bool
    oneof: str | None
    enum: Any
    message_type: type[Any] | None
    def __init__(
        self,
        number: int,
        kind: _Kind,
        *,
        repeated: bool = False,
        packed: bool = False,
        oneof: str | None = None,
        enum: Any = None,
        target: type[Message] | str | None = None,
    ) -> None: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Message, owner: type) -> _T: ...
    def __set__(self, instance: Message, value: _T) -> None: ...

class Message:
    _fields: ClassVar[Mapping[str, Field[Any]]]
    """The field table of the class, by name, in the order of the field numbers."""
    def __init__(self, **fields: Any) -> None: ...
    def __contains__(self, field_name: str) -> bool: ...
    def HasField(self, field_name: str) -> bool: ...
    def ClearField(self, field_name: str) -> None: ...
    def WhichOneof(self, oneof_group: str) -> Any: ...
    def Clear(self) -> None: ...
    def SetInParent(self) -> None: ...
    def CopyFrom(self, other_msg: Self) -> None: ...
    def MergeFrom(self, other_msg: Self) -> None: ...
    def ByteSize(self) -> int: ...
    def SerializeToString(self, *, deterministic: bool | None = None) -> bytes: ...
    def ParseFromString(self, serialized: _Bytes) -> int: ...
    def MergeFromString(self, serialized: _Bytes) -> int: ...
    @classmethod
    def FromString(cls, s: _Bytes) -> Self: ...
    def DiscardUnknownFields(self) -> None: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: Any = None) -> Self: ...

class Repeated(MutableSequence[_T]):
    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...
    @overload
    def __setitem__(self, index: int, value: _T) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Iterable[_T]) -> None: ...
    def __delitem__(self, index: int | slice) -> None: ...
    def __len__(self) -> int: ...
    def insert(self, index: int, value: _T) -> None: ...
    def sort(self, *, key: Callable[[_T], Any] | None = None, reverse: bool = False) -> None: ...
    def MergeFrom(self, other: Iterable[_T]) -> None: ...

class RepeatedMessages(Repeated[_M]):
    def add(self, **fields: Any) -> _M: ...

class Maker(Generic[_M]):
    """A faster constructor for small messages: these fields by position, ordered by their numbers."""

    def __init__(self, cls: type[_M], *field_names: str) -> None: ...
    def __call__(self, *values: Any) -> _M: ...

def declare(cls: type[Message], fields: Mapping[str, Field[Any]]) -> None:
    """Give a new message class its field table."""

def link() -> None:
    """Resolve the references between the declared classes, once all of them exist."""

def map_file(file: int, path: bytes) -> memoryview:
    """Map an open file, read-only. `file` is its descriptor, or on Windows its handle, and may be closed.

    Messages that hold any part of the view raise `FileChangedError`, instead of handing out or
    writing its bytes, once the file at the absolute `path` has been rewritten in place.
    """

def with_origin(data: _Bytes, origin: Any, offset: int = 0) -> memoryview:
    """The same bytes, which from now on tell `origin_of` that they are from `offset` in `origin`."""

def origin_of(data: _Bytes | Message) -> tuple[Any, int] | None:
    """The origin and offset of some bytes, or of those that a message was decoded from.

    Bytes that were copied have none, and fields of up to 1 KiB are copied.
    """

def release_pages(data: _Bytes) -> None:
    """If `data` is part of a mapped file, stop counting it as resident. It can still be read."""

def decode(cls: type[_M], data: _Bytes) -> _M:
    """Validate `data` and wrap it without a copy. Nothing may change it afterwards.

    The `DecodeError` of a malformed input has `.truncated`, true when the input ends too early,
    and `.detail`, the path, offset and cause without the opening words.
    """

class Encoding:
    """A message as it was when `encode_chunks` was called. It can be gone through any number of times."""

    def __init__(self, data: _Bytes) -> None:
        """Stand for bytes that are already encoded."""
    @property
    def nbytes(self) -> int: ...
    def __iter__(self) -> Iterator[memoryview]: ...

def encode_chunks(message: Message) -> Encoding:
    """The encoding in pieces. What is large stays where it is, and deferred bytes wait for their turn."""

def view_bytes(message: Message, field_name: str) -> memoryview:
    """A read-only view of a bytes field, such as `raw_data`. It outlives any change to the message."""

def adopt_bytes(message: Message, field_name: str, data: _Bytes) -> None:
    """Set a bytes field to contiguous `data` without a copy. Nothing may change it afterwards."""

def bytes_length(message: Message, field_name: str) -> int:
    """The length of a bytes field, which is neither read nor computed."""

def defer_bytes(message: Message, field_name: str, size: int, compute: Callable[[], _Bytes]) -> None:
    """Set a bytes field to `size` bytes that `compute` gives each time they are read. Copies share it.

    The garbage collector does not see into messages, so `compute` must not refer to the tree that
    will hold it.
    """

def is_deferred(message: Message, field_name: str) -> bool:
    """Whether reading a bytes field would compute it."""

def view_numbers(numbers: Repeated[int] | Repeated[float]) -> memoryview:
    """A read-only, little-endian snapshot of a numeric field, as bytes.

    Each item takes the width of the field's kind: 4 bytes for int32 and float, else 8. Packed
    floats and doubles are not copied.
    """

def iter_numbers(numbers: Repeated[int] | Repeated[float], count: int) -> Iterator[memoryview]:
    """`view_numbers` in pieces of `count` items, each decoded only when it is asked for."""

def adopt_numbers(numbers: Repeated[int] | Repeated[float], data: _Bytes) -> None:
    """The reverse of `view_numbers`: replace the items, without a copy."""

def present_fields(message: Message) -> list[Field[Any]]:
    """The fields that are set or not empty, by number."""

def unknown_fields(message: Message) -> bytes:
    """The encoded records of this message, children apart, that its class does not declare."""

def find_all(root: Message, cls: type[_M], having: str | None = None) -> list[_M]:
    """Every message of a class at or below `root`, parents first, in the order of the encoding.

    With `having`, only those in which that field is present. Parts that hold none stay unopened.
    """

def find_unknown(root: Message) -> list[Message]:
    """Every message at or below `root` that has unknown fields."""

def find_malformed_text(root: Message) -> list[Message]:
    """Every message at or below `root` that has a string which is not UTF-8."""

def path_of(message: Message) -> str:
    """Where a message is below its root, which must be alive: `graph.node[41].attribute[0].g`."""

def rows(messages: RepeatedMessages[Any], *field_names: str) -> Iterator[tuple[Any, ...]]:
    """Read some fields of each message, several times faster than through attributes.

    A repeated scalar field comes as a tuple. A message field, repeated or not, comes as a key:
    `None` when it is absent, else a hashable that is equal only for equal contents. Contents of
    over 1 KiB, or with deferred bytes, get a key that equals no other.
    """

def first_alike(
    messages: RepeatedMessages[Any], *field_names: str, blanks_of: Iterable[str] = ()
) -> list[int]:
    """For each message, the position of the first that has the same in these fields: its own, or an earlier.

    An absent scalar is the same as an empty one. Message fields are compared as `rows` compares their
    keys. Of the lists of strings in `blanks_of`, only the length counts, and which strings are empty.
    """

def repeats(messages: RepeatedMessages[Any], field_name: str) -> list[tuple[int, int]]:
    """`(first, position)` for each message whose string, not empty, an earlier one has too."""

class Links:
    """A snapshot of the names that each message of a list reads and writes. Messages go by position.

    The empty name is in `reads` and `writes` alone.
    """

    def __init__(
        self, messages: RepeatedMessages[Any], reads: str, writes: str, also_read: Mapping[int, Iterable[str]]
    ) -> None:
        """`reads` and `writes` name two fields. `also_read` has further reads of some messages."""
    @property
    def is_sorted(self) -> bool:
        """Whether no name is written by a message that reads it, or after one."""
    def reads(self) -> list[tuple[str, ...]]: ...
    def writes(self) -> list[tuple[str, ...]]: ...
    def writer_of(self, name: str) -> int | None:
        """The last message that writes a name."""
    def is_read(self, name: str) -> bool: ...
    def early_reads(self, given: Iterable[str] = ()) -> list[tuple[int, str]]:
        """Each read of a name that is neither given nor written by an earlier message."""
    def second_writes(self, given: Iterable[str] = ()) -> list[tuple[int, str]]:
        """Each write of a name that is given, or was written before."""
    def unread(self, wanted: Iterable[str] = ()) -> list[int]:
        """The messages that write no name that is read or wanted."""
