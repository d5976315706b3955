import numpy as np
from common import run

# isort: split
import torch

torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), torch.nn.Linear(16, 4)
).eval()
tokens = torch.randn(2, 5, 16)
torch.onnx.export(network, (tokens,), "exported.onnx", input_names=["tokens"], dynamo=True)
np.testing.assert_allclose(
    run("exported.onnx", {"tokens": tokens.numpy()})[0], network(tokens).detach(), atol=1e-4
)
