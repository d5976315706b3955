"""Symbolic dimensions, and the means to give inference a rule for an operator of your own."""

from onnxkit._shapes import UNKNOWN, Dim, Value, evaluate, maximum, minimum
from onnxkit._shapes.checks import agree, broadcast
from onnxkit._shapes.coverage import Coverage, Fault, Loss, Shown
from onnxkit._shapes.node import Node
from onnxkit._shapes.registry import rule

__all__ = [
    "UNKNOWN",
    "Coverage",
    "Dim",
    "Fault",
    "Loss",
    "Node",
    "Shown",
    "Value",
    "agree",
    "broadcast",
    "evaluate",
    "maximum",
    "minimum",
    "rule",
]
