"""A model's initializers, to and from safetensors and npz files."""

from onnxkit._storage.weights.exchange import export_weights, import_weights

__all__ = ["export_weights", "import_weights"]
