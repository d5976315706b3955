"""The range, mean and histogram of a weight, from a sample when it is large."""

import math
from typing import Any

from onnxkit._graph import Stored, values_of
from onnxkit._proto import TensorProto
from onnxkit._reports.subject import weigh
from onnxkit._storage import holds_data, is_external
from onnxkit._storage.external import DataFolder, fetch
from onnxkit._tensors import (
    DTYPES,
    Array,
    data_fault,
    element_count,
    np,
    sample_elements,
)
from onnxkit._wire import adopt_bytes
from onnxkit._wording import human_size
from onnxkit.errors import OnnxkitError

_BINS = 32


def describe_weight(stored: Stored, model_path: str | None) -> dict[str, Any]:
    """Rows for the side panel, and the heights of the histogram's bars in percent."""
    weight = weigh("", stored)
    rows = [("elements", f"{weight.elements:,}"), ("size", human_size(weight.bytes))]
    tensor = values_of(stored)
    element = DTYPES.get(tensor.data_type)
    if element is None or element.kind in ("string", "complex") or not weight.elements or data_fault(tensor):
        return {"rows": rows}
    try:
        sample = _sample(tensor, model_path)
    except (OnnxkitError, OSError):  # The checker's findings say why.
        return {"rows": [*rows, ("data", "not available")]}

    finite = sample[np.isfinite(sample)]
    remarks = [("sampled", f"{len(sample):,}")] if len(sample) < weight.elements else []
    if len(finite) < len(sample):
        remarks.append(("not finite", f"{len(sample) - len(finite):,}"))
    if not len(finite):
        return {"rows": rows + remarks}
    low, high = float(finite.min()), float(finite.max())
    if low == high and len(finite) == len(sample):
        return {"rows": [*rows, ("all equal to", f"{low:.5g}"), *remarks]}
    # In units of the largest magnitude, nothing overflows.
    unit = max(-low, high) or 1.0
    scaled = finite / unit
    rows += [
        ("min", f"{low:.5g}"),
        ("max", f"{high:.5g}"),
        ("mean", f"{scaled.mean() * unit:.5g}"),
        ("deviation", f"{scaled.std() * unit:.5g}"),
        ("zeros", f"{np.mean(sample == 0):.1%}"),
        *remarks,
    ]
    span = high / unit - low / unit
    if not span:
        return {"rows": rows}
    bins = np.minimum(((scaled - low / unit) / span * _BINS).astype(np.intp), _BINS - 1)
    counts = np.bincount(bins, minlength=_BINS).tolist()
    tallest = max(counts)
    bars = [math.ceil(100 * count / tallest) for count in counts]
    return {"rows": rows, "bars": bars, "range": [f"{low:.3g}", f"{high:.3g}"]}


def _sample(tensor: TensorProto, model_path: str | None) -> Array:
    if model_path and is_external(tensor) and not holds_data(tensor):
        ((_, data),) = fetch([tensor], DataFolder.of(model_path), mapped=True)
        tensor = TensorProto(data_type=tensor.data_type, dims=[element_count(tensor)])
        adopt_bytes(tensor, "raw_data", data)
    with np.errstate(invalid="ignore"):
        return sample_elements(tensor).astype(np.float64)
