"""One device's part of a weight, as an array."""

from onnxkit._proto import TensorProto
from onnxkit._reports.sharding.report import Layout, read_layouts
from onnxkit._reports.sharding.slices import Region
from onnxkit._reports.sources import Source, open_source
from onnxkit._tensors import Array, np, to_array, to_dense
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import TensorError


def weight_slice(model: Source, name: str, device: int, configuration: str | None = None) -> Array:
    """The part of a weight that a device holds: a read-only view, where the bytes allow it.

    Args:
        model: A model or its file, which is mapped, so that only the part is ever read.
        name: An initializer, or the output of a Constant node.
        device: The device's number in the configuration.
        configuration: Its name. It may be left out when the model has only one.
    """
    layouts, problems = read_layouts(open_source(model, with_data=True), {})
    holdings = _choose(layouts, configuration).holdings
    key = next((key for key in holdings.weights if key.name == name), None)
    if key is None:
        hint = suggestion(name, (key.name for key in holdings.weights))
        raise TensorError(f"The model has no weight {quoted(name)}.{hint}")
    regions = holdings.regions.get(device, {}).get(key, set())
    if not regions:
        cause = next((f" {problem}" for problem in problems if quoted(name) in problem), "")
        raise TensorError(f"No sharding spec puts any of {quoted(name)} on device {device}.{cause}")
    if len(regions) > 1:
        raise TensorError(
            f"Device {device} holds {len(regions)} different slices of {quoted(name)}, not one."
        )
    stored = holdings.weights[key]
    return _cut(to_array(stored) if isinstance(stored, TensorProto) else to_dense(stored), *regions)


def _choose(layouts: dict[str, Layout], name: str | None) -> Layout:
    if name is None and len(layouts) == 1:
        return next(iter(layouts.values()))
    if name is None or name not in layouts:
        wanted = (
            "Name a device configuration" if name is None else f"There is no configuration {quoted(name)}"
        )
        raise TensorError(f"{wanted}. The model has {', '.join(map(quoted, layouts)) or 'none'}.")
    return layouts[name]


def _cut(array: Array, region: Region) -> Array:
    """Slice first, so that what has to be copied for a fused axis is small."""
    spans = (slice(ranges[0][0], ranges[-1][1]) if ranges else slice(0) for ranges in region)
    array = array[(*spans, ...)]
    for axis, ranges in enumerate(region):
        if len(ranges) > 1:
            array = array.take(np.concatenate([np.arange(*span) for span in ranges]) - ranges[0][0], axis)
    return array
