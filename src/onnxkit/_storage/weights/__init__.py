"""A model's initializers, to and from safetensors and npz files."""

from onnxkit._storage.weights.exchange import export_weights, import_weights
