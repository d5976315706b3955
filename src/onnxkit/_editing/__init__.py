"""Edits that leave a valid model."""

from onnxkit._editing.convert import convert

__all__ = ["convert"]
