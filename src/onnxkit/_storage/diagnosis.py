"""What a file really is, when it is not what it should be."""

import errno
import os
import re

from onnxkit._wording import human_size, quoted
from onnxkit.errors import DecodeError

HEAD_SIZE = 512

_BOM = rb"(?:\xef\xbb\xbf)?"
_LFS_POINTER = _BOM + rb"version https://(?:git-lfs|hawser)\S+\s.*?\bsize (\d+)"
_EXPORT = "Export the model with torch.onnx.export."

# Each signature fixes four bytes or more, so that weights don't match one by chance.
_SIGNATURES = [
    (
        _BOM + rb"(?i:\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(?:!doctype html|html|head|body))",
        "a web page (HTML)",
        "Download the raw file, not the page that shows it.",
    ),
    (_BOM + rb"\s*<(?:\?xml|Error>)", "an XML document", "It may be a server's error message."),
    (rb"PK\x03\x04.{26}[^/]*/(?:data\.pkl|data/)", "a PyTorch file (a zip archive)", _EXPORT),
    (rb"PK(?:\x03\x04|\x05\x06)", "a zip archive", "Unpack it first."),
    (rb"\x80\x02\x8a\x0a", "a PyTorch file (a pickle)", _EXPORT),
    (rb"\x80[\x04\x05]\x95.{5}\0\0\0", "a Python pickle", ""),
    (rb"\x1f\x8b\x08[\0\x08]", "a gzip archive", "Unpack it first."),
    (rb".{257}ustar", "a tar archive", "Unpack it first."),
    (rb".{4}\0\0\0\0\{\s*[\"}]", "a safetensors file", "`onnxkit weights import` puts it into a model."),
    (rb"GGUF", "a GGUF file", "That is llama.cpp's format."),
    (rb".{4}ORTM", "in onnxruntime's own .ort format", "Use the .onnx file that it was made from."),
    (rb".{4}TFL3", "a TensorFlow Lite file", ""),
    (rb"\x89HDF", "an HDF5 file", ""),
    (rb"\x93NUMPY", "a NumPy .npy file", ""),
]


def identify(head: bytes, expected: str) -> str | None:
    """`is a zip archive, not <expected>. <Advice>`, for a file that starts like a well-known other."""
    if pointer := re.match(_LFS_POINTER, head, re.DOTALL):
        size = human_size(int(pointer[1][:20]))
        return f"is a Git LFS pointer to a {size} file, not {expected}. Run `git lfs pull`."
    for signature, kind, advice in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return f"is {kind}, not {expected}. {advice}".rstrip()
    return None


def explain(error: DecodeError, data: memoryview, name: str, expected: str) -> DecodeError:
    """Reword the decoder's error about `data`, which should have been binary."""
    head = bytes(data[:HEAD_SIZE])
    if fault := identify(head, expected) or _as_text(head, expected):
        return DecodeError(f"{name} {fault}")
    state = "truncated" if error.truncated else f"damaged, or is not {expected}"
    error.args = (f"{name} is {state}: {error.detail}.",)
    return error


def _as_text(head: bytes, expected: str) -> str | None:
    text = head.decode("utf-8-sig", errors="ignore").strip()
    if len(text) < max(4, len(head) // 2) or not "".join(text.split()).isprintable():
        return None
    return (
        f"is text that starts {quoted(text.splitlines()[0][:60])}, not {expected} in binary form. "
        "If it is in a text format, give it that format's suffix: .json, .textproto or .onnxtxt."
    )


def folder_error(path: str, expected: str) -> IsADirectoryError:
    message = f"Is a folder, not {expected}"
    if models := sorted(name for name in os.listdir(path) if name.lower().endswith(".onnx")):
        message += f". It holds {', '.join(map(quoted, models[:3]))}"
    return IsADirectoryError(errno.EISDIR, message, path)
