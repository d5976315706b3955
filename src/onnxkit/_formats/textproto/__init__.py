"""Protobuf's text format, driven by the field table.

Google's `text_format` is not used: its printer changes NaNs, and its parser needs gigabytes of
memory for a tensor of some megabytes.
"""

from onnxkit._formats.textproto.reader import from_text
from onnxkit._formats.textproto.writer import to_text
