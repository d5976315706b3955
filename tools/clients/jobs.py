"""The main job of each tool: python jobs.py NAME

A job knows nothing of onnxkit. It writes models to the current folder, and returns any other result.
Its inputs are tiny, seeded and made on the spot, so it downloads nothing.
"""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

JOBS = {}
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 16, 16), dtype=np.float32)


def job(function):
    JOBS[function.__name__] = function
    return function


def command(line):
    program, *arguments = line.split()
    subprocess.run([Path(sysconfig.get_path("scripts"), program), *arguments], check=True)


def transformer(kind):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    common = {"vocab_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 32}
    if kind == "whisper":
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
        sizes = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()}
        model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(d_model=16, **sizes))
    elif kind == "llama":
        model = hf.LlamaForCausalLM(hf.LlamaConfig(**common, intermediate_size=64, num_key_value_heads=2))
    else:
        model = hf.BertModel(hf.BertConfig(**common, intermediate_size=64))
    return model.eval()


def convolutional_network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3)]
    return nn.Sequential(*layers, nn.Hardswish(), nn.Flatten(), nn.Linear(200, 10), nn.Softmax(1)).eval()


def inputs():
    """The models that jobs start from. It runs first, and they find them in `../inputs`."""
    import torch

    options = {"dynamo": False, "opset_version": 17, "do_constant_folding": False}
    image = (torch.tensor(IMAGE),)
    torch.onnx.export(convolutional_network(), image, "cnn.onnx", input_names=["image"], **options)
    for kind in ("bert", "llama", "whisper"):
        transformer(kind).save_pretrained(kind)
    command("optimum-cli export onnx --task feature-extraction -m bert exported")


CNN, BERT = "../inputs/cnn.onnx", "../inputs/exported/model.onnx"


@job
def optimum_whisper():
    command("optimum-cli export onnx --task automatic-speech-recognition-with-past -m ../inputs/whisper out")
    assert Path("out/decoder_model_merged.onnx").exists()


@job
def optimum_decoder():
    from optimum.onnxruntime import ORTModelForCausalLM
    from torch import tensor

    command("optimum-cli export onnx --task text-generation-with-past -m ../inputs/llama out")
    model = ORTModelForCausalLM.from_pretrained("out", use_cache=True)
    return model.generate(tensor([[1, 5, 9]]), max_new_tokens=8, do_sample=False).tolist()


@job
def transformers():
    from transformers import BertTokenizer
    from transformers.models.bert import BertOnnxConfig
    from transformers.onnx import export

    model = transformer("bert")
    Path("words.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n", encoding="utf-8")
    return export(BertTokenizer("words.txt"), model, BertOnnxConfig(model.config), 18, Path("bert.onnx"))


@job
def torch_onnx():
    import torch

    tokens = (torch.arange(12).reshape(2, 6),)
    sizes = [{0: "batch", 1: "length"}]
    torch.onnx.export(transformer("bert"), tokens, "bert.onnx", dynamic_shapes=sizes)
    torch.onnx.export(convolutional_network(), (torch.tensor(IMAGE),), "cnn.onnx", opset_version=17)
    torch.onnx.export(convolutional_network(), (torch.tensor(IMAGE),), "traced.onnx", dynamo=False)


@job
def onnxscript():
    import onnx
    from onnxscript import optimizer
    from script import halve_until_small

    onnx.save(halve_until_small.to_model_proto(), "script.onnx")
    onnx.save(optimizer.optimize(onnx.load(BERT)), "optimized.onnx")
    return halve_until_small(np.float32([1, 2, 3, 4])).tolist()


@job
def onnx_ir():
    import onnx_ir as ir
    from onnx_ir.passes import common

    model = ir.load(BERT)
    ir.passes.Sequential(
        common.LiftConstantsToInitializersPass(size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.ShapeInferencePass(),
        common.CheckerPass(full_check=True),
    )(model)
    ir.save(model, "bert.onnx", external_data="bert.data")


@job
def onnxruntime():
    import onnx
    import onnxruntime.backend
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.tools import onnx_model_utils
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
    from onnxruntime.transformers import optimizer

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"image": IMAGE}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_dynamic(BERT, "dynamic.onnx")
    quantization.quantize_static(CNN, "static.onnx", Calibration(), per_channel=True)
    four_bits = MatMulNBitsQuantizer(onnx.load(BERT), block_size=16)
    four_bits.process()
    four_bits.model.save_model_to_file("int4.onnx", use_external_data_format=True)
    fused = optimizer.optimize_model(BERT, "bert", num_heads=4, hidden_size=32, opt_level=0)
    fused.convert_float_to_float16()
    fused.save_model_to_file("fused.onnx")
    onnx.save(SymbolicShapeInference.infer_shapes(onnx.load(BERT), auto_merge=True), "symbolic.onnx")
    onnx_model_utils.update_onnx_opset(Path(CNN), 21, Path("newer.onnx"))
    return onnxruntime.backend.run(onnx.load(CNN), IMAGE)[0].tolist()


@job
def onnxsim():
    import onnx
    from onnxsim.model_info import ModelInfo

    command(f"onnxsim {BERT} bert.onnx")
    command(f"onnxsim {CNN} cnn.onnx 1")
    return str(ModelInfo(onnx.load(CNN)).macs)


@job
def onnxslim():
    command(f"onnxslim {BERT} bert.onnx")
    command(f"onnxslim {CNN} cnn.onnx --model-check")


@job
def onnxoptimizer():
    command(f"onnxoptimizer {BERT} bert.onnx")
    command(f"onnxoptimizer {CNN} cnn.onnx")


@job
def olive():
    from olive.workflows import run

    passes = ["OnnxPeepholeOptimizer", "OnnxDynamicQuantization"]
    run(
        {
            "input_model": {"type": "ONNXModel", "model_path": BERT},
            "passes": {name: {"type": name, "save_as_external_data": True} for name in passes},
            "cache_dir": ".cache",
            "output_dir": "out",
        }
    )


@job
def polygraphy():
    command(f"polygraphy surgeon sanitize {BERT} --fold-constants -o folded.onnx")
    command(f"polygraphy convert {CNN} --fp-to-fp16 -o half.onnx")
    command(f"polygraphy inspect model {BERT} --show layers attrs")
    command(f"polygraphy run {CNN} --onnxrt --onnx-outputs mark all")


@job
def tf2onnx():
    import tensorflow as tf
    from tf2onnx import convert

    random = np.random.default_rng(0)
    kernel, weight = (random.standard_normal(shape, dtype=np.float32) for shape in [(3, 3, 3, 4), (4, 4)])

    @tf.function
    def network(image):
        x = tf.reduce_mean(tf.nn.relu(tf.nn.conv2d(image, kernel, 1, "SAME")), [1, 2])
        for _ in tf.range(3):
            x = tf.tanh(x @ weight)
        return tf.nn.softmax(x)

    convert.from_function(network, [tf.TensorSpec([None, 16, 16, 3])], opset=17, output_path="model.onnx")


@job
def onnxmltools():
    import lightgbm
    from onnxmltools import convert_lightgbm, utils
    from onnxmltools.convert.common.data_types import FloatTensorType

    x = np.random.default_rng(0).standard_normal((200, 4))
    trees = lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(x, x.argmax(1))
    model = convert_lightgbm(trees, "trees", initial_types=[("x", FloatTensorType([None, 4]))])
    utils.save_model(model, "trees.onnx")


@job
def onnx2torch():
    import torch
    from onnx2torch import convert

    return convert(CNN).eval()(torch.tensor(IMAGE)).tolist()


@job
def ultralytics():
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    YOLO("yolo11n.yaml").export(format="onnx", imgsz=64, dynamic=True)


if __name__ == "__main__":
    result = {**JOBS, "inputs": inputs}[sys.argv[1]]()
    Path("result.json").write_text(json.dumps(result), encoding="utf-8")
