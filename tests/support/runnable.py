"""Small models in the text syntax, for the tests that run them."""

import numpy as np

from onnxkit import numpy_helper, parser


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def model_of(text, opset=18, others="", **weights):
    """Each node is named after its first output: `at_y` gives `y`."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{others}]> {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items()
    )
    for node in model.graph.node:
        node.name = f"at_{node.output[0]}"
    return model


def chain(layers=4, width=32, changed=None):
    """Products and Tanh. The weight of the layer `changed` is a tenth larger."""
    body = " ".join(f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = Tanh(m{i})" for i in range(layers))
    weights = {
        f"w{i}": noise(width, width, seed=i) * np.float32(1.1 if i == changed else 1) / 4
        for i in range(layers)
    }
    return model_of(
        f"g (float[batch, {width}] h0) => (float[batch, {width}] h{layers}) {{ {body} }}", **weights
    )
