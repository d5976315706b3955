"""Finds the faults of a model. `checking` gives the order of the rules, and `codes` what they may find.

`check` is imported from `api`, so that `check_model` does not wait for `dataclasses`.
"""

from onnxkit._validation.checking import check_loaded, meaningless_parts
from onnxkit._validation.codes import CODES
