"""Finds the faults of a model. `checking` gives the order of the rules, and `codes` what they may find."""

from onnxkit._validation.checking import check, check_loaded, meaningless_parts
from onnxkit._validation.codes import CODES
from onnxkit._validation.findings import Finding
