"""Protobuf's JSON mapping, driven by the field table.

Google's `json_format` is not used, because it changes values: it cannot read the largest float,
which it writes itself, and it drops whatever is not base64 from a bytes field without a word.
"""

from onnxkit._formats.protojson.reader import from_text
from onnxkit._formats.protojson.writer import to_text
