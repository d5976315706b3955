"""Finds the faults of a model. `run` gives the order of the rules, and `codes` what they may find."""

from onnxkit._validation.codes import CODES
from onnxkit._validation.report import Finding
from onnxkit._validation.run import check, check_loaded
