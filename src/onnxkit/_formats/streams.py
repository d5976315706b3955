"""Streams of messages, each after its length as a varint, as Java's `writeDelimitedTo` writes them."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, TypeVar

from onnxkit._wire import Message, decode, encode_chunks
from onnxkit._wording import counted, printable
from onnxkit.errors import DecodeError, EncodeError

_M = TypeVar("_M", bound=Message)
_File = IO[bytes] | io.BufferedIOBase | io.RawIOBase

_MAX_SIZE = 2**31 - 1  # The other implementations hold a length in an int32.
_MAX_PREFIX = 10
_READ_SIZE = 1 << 24  # A damaged length must not reserve memory for bytes that never come.


def write_delimited(file: _File, messages: Iterable[Message]) -> None:
    """Append messages to an open binary file or pipe, holding one at a time.

    Raises:
        EncodeError: A message is over 2 GiB. Those before it have been written whole.
    """
    someone_waits = isinstance(file, io.BufferedIOBase) and not file.seekable()
    for index, message in enumerate(messages):
        chunks = encode_chunks(message)
        size = chunks.nbytes
        if size > _MAX_SIZE:
            raise EncodeError(
                f"Message {index} takes {size:,} bytes, and a stream allows 2 GiB for each. "
                "Cut large tensors with split_tensor."
            )
        _write_all(file, memoryview(_varint(size)))
        for chunk in chunks:
            _write_all(file, chunk)
        if someone_waits:
            file.flush()


def read_delimited(file: _File, message_class: type[_M]) -> Iterator[_M]:
    """Yield the messages of an open binary file or pipe, reading no further than the last one yielded.

    Raises:
        DecodeError: A message is malformed, or the stream ends inside one. In the second case
            the error's `truncated` is true.
    """
    for index in itertools.count():
        try:
            size = _read_size(file)
            if size is None:
                return
            message = decode(message_class, _read_exactly(file, size))
        except EOFError as error:
            raise _stream_error(file, f"message {index} {error}.", truncated=True) from None
        except DecodeError as error:
            raise _stream_error(file, f"message {index}: {error}", truncated=False) from None
        yield message


def _stream_error(file: _File, detail: str, *, truncated: bool) -> DecodeError:
    name = getattr(file, "name", None)
    subject = printable(name) if isinstance(name, str) and name else "The stream"
    error = DecodeError(f"{subject} is {'truncated' if truncated else 'damaged'}: {detail}")
    vars(error).update(truncated=truncated, detail=detail)
    return error


def _varint(number: int) -> bytearray:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return encoded


def _write_all(file: _File, data: memoryview) -> None:
    if not isinstance(file, io.RawIOBase):
        file.write(data)
        return
    while data:  # An unbuffered file may take only a part.
        data = data[file.write(data) or 0 :]


def _read(file: _File, count: int) -> bytes:
    data = file.read(count)
    if data is None:  # This must not pass for the end of the stream.
        raise BlockingIOError("A stream of messages needs a blocking file.")
    return data


def _read_size(file: _File) -> int | None:
    """The length of the next message, or `None` where the stream ends cleanly."""
    size = 0
    for position in range(_MAX_PREFIX):
        byte = _read(file, 1)
        if not byte:
            if position:
                raise EOFError("is cut short inside its length")
            return None
        size |= (byte[0] & 0x7F) << 7 * position
        if size > _MAX_SIZE:
            break
        if byte[0] < 0x80:
            return size
    raise DecodeError("it does not start with a length under 2 GiB.")


def _read_exactly(file: _File, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        piece = _read(file, min(size - len(data), _READ_SIZE))
        if not piece:
            raise EOFError(f"needs {counted(size, 'byte')}, and is cut short after {len(data):,}")
        data += piece
    return data
