"""Fourier transforms, window functions and mel filters; strings and n-grams."""

from onnxkit._shapes.rules import (
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    broadcast,
    differ,
    format_shape,
    normal_axis,
    require,
    rule,
    shape_of_min_rank,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.rules.operands import at_least, scalar, scalar_size, single
from onnxkit.errors import InferenceError


@rule("BlackmanWindow", "HammingWindow", "HannWindow", dtype="output_datatype")
def window_function(size: Value, *, node: Node) -> Shape:
    return (scalar_size(size, "size", node),)


@rule("MelWeightMatrix", dtype="output_datatype")
def mel_weight_matrix(num_mel_bins: Value, dft_length: Value, *, node: Node) -> Shape:
    length = at_least(scalar(dft_length, "dft_length", node), 0, "dft_length")
    if length == 0:
        node.tolerate("expected dft_length of 1 or more, found 0")
    return node.or_new_symbol(length // 2 + 1), scalar_size(num_mel_bins, "num_mel_bins", node, least=1)


@rule("DFT")
def dft(
    x: Value,
    dft_length: Value | None = None,
    axis: Value | None = None,
    *,
    inverse: int,
    onesided: int,
    node: Node,
) -> Shape:
    *signal, _ = shape_of_min_rank(x, 2, "input")
    to_real = inverse and onesided
    _require_parts(x, (2,) if to_real else (1,) if onesided else (1, 2))
    length = at_least(scalar(dft_length, "dft_length", node), 1, "dft_length")
    parts = 1 if to_real else 2
    position = -2 if axis is None else scalar(axis, "axis", node)
    if not isinstance(position, int):
        kept = dft_length is None and not onesided
        return *(size if kept else UNKNOWN for size in signal), parts

    position = normal_axis(position, x.rank)
    require(position < len(signal), "cannot transform the last axis, of real and imaginary parts")
    if dft_length is None:
        length = 2 * (signal[position] - 1) if to_real else signal[position]
    size = length // 2 + 1 if onesided and not inverse else length
    return *with_dim(tuple(signal), position, size if dft_length is None else node.or_new_symbol(size)), parts


@rule("STFT")
def stft(
    signal: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int,
    node: Node,
) -> Shape:
    if signal.dims is not None and signal.rank == 2:
        node.tolerate(f"expected signal of rank 3, found {format_shape(signal.dims)}")
        signal = signal._replace(dims=(*signal.dims, 1))
    batch, samples, _ = shape_of_rank(signal, 3, "signal")
    _require_parts(signal, (1,) if onesided else (1, 2))
    step = at_least(single(frame_step, "frame_step"), 1, "frame_step")
    length = at_least(scalar(frame_length, "frame_length", node), 1, "frame_length")
    if window is not None:
        length = agree(shape_of_rank(window, 1, "window")[0], length, "the length of window and frame_length")
    elif frame_length is None:
        length = samples
    slack = at_least(samples - length, 0, "the length of the signal, less that of a frame,")
    frames = 1 if slack == 0 else slack // step + 1
    bins = length // 2 + 1 if onesided else length
    if frame_length is not None and length is UNKNOWN:
        return batch, node.new_symbol(), node.new_symbol(), 2
    return batch, node.or_new_symbol(frames) if step is UNKNOWN else frames, bins, 2


def _require_parts(signal: Value, allowed: tuple[int, ...]) -> None:
    """The last axis of a signal is 1 long when it is real, and 2 when it is complex."""
    if signal.dims and all(differ(signal.dims[-1], count) for count in allowed):
        wanted = " or ".join(map(str, allowed))
        raise InferenceError(
            f"expected a signal whose last dimension is {wanted}, found {format_shape(signal.dims)}"
        )


@rule("StringConcat")
def string_concat(x: Value, y: Value) -> Shape:
    return broadcast(x.shape, y.shape)


@rule("RegexFullMatch")
def regex_full_match(x: Value) -> Shape:
    return x.shape


@rule("StringSplit")
def string_split(x: Value, *, node: Node) -> Outputs:
    return [(*x.shape, node.new_symbol()), x.shape]


@rule("StringNormalizer")
def string_normalizer(x: Value, *, stopwords: tuple[str, ...] = (), node: Node) -> Shape:
    if x.rank != 1 and (x.rank != 2 or differ(x.shape[0], 1)):
        raise InferenceError(f"expected X of shape [C] or [1, C], found {format_shape(x.shape)}")
    words = node.new_symbol() if stopwords else x.shape[-1]
    return (words,) if x.rank == 1 else (1, words)


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(x: Value, *, ngram_indexes: tuple[int, ...], node: Node) -> Shape:
    require(min(ngram_indexes, default=-1) >= 0, "expected ngram_indexes to list indexes of 0 or more")
    if x.rank not in (1, 2):
        complaint = f"expected X of rank 1 or 2, found {format_shape(x.shape)}"
        require(x.rank == 0, complaint)
        node.tolerate(complaint)
    return *x.shape[:-1], max(ngram_indexes) + 1
