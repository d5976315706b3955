"""A tensor in chunks, each marked with the range of elements that it holds."""

import copy
from collections.abc import Iterable, Iterator

from onnxkit._proto import TensorProto
from onnxkit._tensors.arrays import held_elements, raw_layout, tensor_bytes
from onnxkit._tensors.dtypes import DATA_FIELDS, ElementType, np
from onnxkit._tensors.narrow import group_size
from onnxkit._tensors.sizes import count_of, data_fault, describe, element_count, require_in_memory, type_of
from onnxkit._wire import adopt_bytes
from onnxkit._wording import counted, quoted
from onnxkit.errors import TensorError


def split_tensor(tensor: TensorProto, max_bytes: int) -> Iterator[TensorProto]:
    """Yield chunks with at most `max_bytes` of data each, in `raw_data` or `string_data`.

    A chunk has the tensor's name, type and full `dims`, and a `segment` that gives its elements, end
    exclusive. Chunks share the tensor's bytes. An element that is over `max_bytes` is an error.
    """
    if max_bytes < 1:
        raise TensorError(f"max_bytes must be positive, not {max_bytes}.")
    element = _require_sound(tensor)
    split = _split_strings if element.kind == "string" else _split_numbers
    return split(tensor, max_bytes)


def join_segments(tensors: Iterable[TensorProto]) -> TensorProto:
    """Put the chunks of one tensor together, in any order. A gap or an overlap is an error."""
    chunks = sorted(tensors, key=lambda chunk: (chunk.segment.begin, chunk.segment.end))
    if not chunks:
        raise TensorError("There are no segments to join.")
    for chunk in chunks:
        _require_part_of(chunks[0], chunk)
    _require_exact_cover(chunks)

    element = type_of(chunks[0])
    whole = _without_data(chunks[0])
    whole.ClearField("segment")
    if element.kind == "string":
        whole.string_data.extend(entry for chunk in chunks for entry in chunk.string_data)
    elif any(chunk.segment.begin % group_size(element.bits) for chunk in chunks):
        # Another writer may cut packed elements in the middle of a byte.
        elements = np.concatenate([held_elements(chunk) for chunk in chunks])
        adopt_bytes(whole, "raw_data", raw_layout(elements, element))
    else:
        adopt_bytes(whole, "raw_data", b"".join(map(tensor_bytes, chunks)))
    return whole


def _split_numbers(tensor: TensorProto, max_bytes: int) -> Iterator[TensorProto]:
    element, count = type_of(tensor), element_count(tensor)
    group = group_size(element.bits)
    data = tensor_bytes(tensor)
    step = max(count, 1) if len(data) <= max_bytes else max_bytes // element.byte_size(group) * group
    if not step:
        raise _too_large(tensor, element.byte_size(group), max_bytes)
    header = _without_data(tensor)

    def chunk_at(begin: int) -> TensorProto:
        end = min(begin + step, count)
        chunk = _chunk(header, begin, end)
        adopt_bytes(chunk, "raw_data", data[element.byte_size(begin) : element.byte_size(end)])
        return chunk

    return map(chunk_at, range(0, max(count, 1), step))


def _split_strings(tensor: TensorProto, max_bytes: int) -> Iterator[TensorProto]:
    strings = list(tensor.string_data)
    starts, used = [0], 0
    for index, size in enumerate(map(len, strings)):
        if size > max_bytes:
            raise _too_large(tensor, size, max_bytes)
        used += size
        if used > max_bytes:
            starts.append(index)
            used = size
    header = _without_data(tensor)

    def chunk_between(begin: int, end: int) -> TensorProto:
        chunk = _chunk(header, begin, end)
        chunk.string_data.extend(strings[begin:end])
        return chunk

    return map(chunk_between, starts, [*starts[1:], len(strings)])


def _without_data(tensor: TensorProto) -> TensorProto:
    header = copy.copy(tensor)
    for field in DATA_FIELDS:
        header.ClearField(field)
    return header


def _chunk(header: TensorProto, begin: int, end: int) -> TensorProto:
    chunk = copy.copy(header)
    offset = header.segment.begin  # Not 0 when a segment is split again.
    chunk.segment.begin, chunk.segment.end = offset + begin, offset + end
    return chunk


def _too_large(tensor: TensorProto, size: int, max_bytes: int) -> TensorError:
    return TensorError(
        f"{describe(tensor.name)} cannot be split into chunks of {counted(max_bytes, 'byte')}: "
        f"it has a piece of {counted(size, 'byte')} that must stay whole."
    )


def _require_sound(tensor: TensorProto) -> ElementType:
    require_in_memory(tensor)
    if fault := data_fault(tensor):
        raise TensorError(f"{describe(tensor.name)} {fault}.")
    return type_of(tensor)


def _require_part_of(first: TensorProto, chunk: TensorProto) -> None:
    if not chunk.HasField("segment"):
        raise TensorError(f"{describe(chunk.name)} is not a segment.")
    _require_sound(chunk)
    if (chunk.name, chunk.data_type, chunk.dims) != (first.name, first.data_type, first.dims):
        one, other = (
            f"{quoted(part.name)} {type_of(part).name} {list(part.dims)}" for part in (first, chunk)
        )
        raise TensorError(f"The segments are of different tensors: {one} and {other}.")


def _require_exact_cover(chunks: list[TensorProto]) -> None:
    name = chunks[0].name
    total = count_of(chunks[0].dims, name)
    reached = 0
    for begin, end in [*((chunk.segment.begin, chunk.segment.end) for chunk in chunks), (total, total)]:
        if begin > reached:
            raise TensorError(f"{describe(name)} has a gap: no segment holds elements [{reached}, {begin}).")
        if begin < reached:
            twice = f"[{begin}, {min(end, reached)})"
            raise TensorError(f"{describe(name)} has an overlap: two segments hold elements {twice}.")
        reached = end
