"""The benchmark jobs. Each runs unchanged on `onnx` and on onnxkit.

A job is a generator. What comes before its `yield` is preparation, and what comes after is timed.
`python jobs.py PACKAGE NAME MODEL SCRATCH` runs one job once, and prints its seconds.
"""

import importlib
import sys
import time
from functools import partial

JOBS = {}


def job(function):
    JOBS[function.__name__] = function
    return function


def open_model(onnx, path, mmap):
    return onnx.load(path, mmap=True) if mmap and onnx.__name__ == "onnxkit" else onnx.load(path)


@job
def load(onnx, path, out):
    yield
    onnx.load(path)


@job
def walk(onnx, path, out):
    value_of = onnx.helper.get_attribute_value
    yield
    for node in onnx.load(path).graph.node:
        _ = node.name, node.op_type, list(node.input), list(node.output)
        for attribute in node.attribute:
            _ = attribute.name
            _ = value_of(attribute)


@job
def rename(onnx, path, out, mmap=False):
    yield
    model = open_model(onnx, path, mmap)
    model.graph.node[0].name = "renamed"
    onnx.save(model, out)


@job
def rename_mapped(onnx, path, out):
    return rename(onnx, path, out, mmap=True)


@job
def build(onnx, path, out):
    helper = onnx.helper
    kinds = [("Add", {}), ("Transpose", {"perm": [0, 1, 2]}), ("Relu", {}), ("Softmax", {"axis": -1})]
    yield
    nodes = []
    for i in range(100_000):
        operator, attributes = kinds[i % 4]
        nodes.append(helper.make_node(operator, [f"v{i}"], [f"v{i + 1}"], f"node{i}", **attributes))
    helper.make_model(helper.make_graph(nodes, "built", [], [])).SerializeToString()


@job
def list_weights(onnx, path, out, mmap=False):
    yield
    _ = [(tensor.name, list(tensor.dims)) for tensor in open_model(onnx, path, mmap).graph.initializer]


@job
def list_mapped(onnx, path, out):
    return list_weights(onnx, path, out, mmap=True)


@job
def read_weights(onnx, path, out, mmap=False):
    importlib.import_module("numpy")
    to_array = onnx.numpy_helper.to_array
    yield
    for tensor in open_model(onnx, path, mmap).graph.initializer:
        to_array(tensor).max()


@job
def read_mapped(onnx, path, out):
    return read_weights(onnx, path, out, mmap=True)


@job
def infer(onnx, path, out):
    infer_shapes = onnx.shape_inference.infer_shapes
    yield
    infer_shapes(onnx.load(path))


@job
def check(onnx, path, out):
    check_model = onnx.checker.check_model
    yield
    check_model(onnx.load(path))


@job
def check_fully(onnx, path, out):
    check = onnx.check if onnx.__name__ == "onnxkit" else partial(onnx.checker.check_model, full_check=True)
    yield
    check(onnx.load(path))


def from_scratch(onnx, path):
    """Timed together with the import, as `import` is."""
    model = onnx.load(path)
    onnx.shape_inference.infer_shapes(model)
    onnx.checker.check_model(model)


@job
def fold_weights(onnx, path, out):
    from onnxkit.editing import Editor, constant, op, rule

    @rule(op.Transpose(constant("weight")))
    def fold_transpose(node, weight):
        return weight.transpose(node["perm"])

    yield
    model = onnx.load(path, mmap=True)
    with Editor(model) as editor:
        editor.apply(fold_transpose)
    onnx.save(model, out, save_as_external_data=True)


def run_shrunk(onnx, path, out, to=None):
    """Twenty runs of MiniLM on 8 tokens, in onnxruntime with its defaults."""
    import numpy
    import onnxruntime

    model = onnx.load(path)
    if to:
        onnx.editing.shrink(model, to)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    ids = numpy.arange(1000, 1008).reshape(1, -1)
    feeds = {
        "input_ids": ids,
        "attention_mask": numpy.ones_like(ids),
        "token_type_ids": numpy.zeros_like(ids),
    }
    session.run(None, feeds)
    yield
    for _ in range(20):
        session.run(None, feeds)


JOBS["run_float32"] = run_shrunk
JOBS.update({f"run_{to}": partial(run_shrunk, to=to) for to in ("float16", "int8", "int4")})


@job
def view(onnx, path, out):
    yield
    onnx.view(path).save(out + ".html")


@job
def open_page(onnx, path, out):
    import shutil

    from playwright.sync_api import sync_playwright

    onnx.view(path).save(out + ".html")
    page = sync_playwright().start().chromium.launch(executable_path=shutil.which("chromium")).new_page()
    yield
    page.goto(f"file://{out}.html")
    page.locator(".box").first.wait_for()


@job
def parse_text(onnx, path, out):
    text, parse = onnx.printer.to_text(onnx.load(path)), onnx.parser.parse_model
    yield
    parse(text)


@job
def print_text(onnx, path, out):
    model, to_text = onnx.load(path), onnx.printer.to_text
    yield
    to_text(model)


@job
def index(onnx, path, out, mmap=False):
    import random

    model = open_model(onnx, path, mmap)
    positions = random.Random(0).sample(range(100_000), 100_000)
    yield
    for position in positions:
        _ = model.graph.node[position].op_type


@job
def index_mapped(onnx, path, out):
    return index(onnx, path, out, mmap=True)


@job
def splice(onnx, path, out):
    import random

    nodes = onnx.load(path).graph.node
    new = onnx.helper.make_node("Relu", ["a"], ["b"], "new")
    positions = random.Random(0).choices(range(99_000), k=10_000)
    yield
    for removed, inserted in zip(positions[::2], positions[1::2], strict=True):
        del nodes[removed]
        nodes.insert(inserted, new)


@job
def remove(onnx, path, out):
    nodes = onnx.load(path).graph.node
    yield
    for node in nodes[:100_000:2000]:
        nodes.remove(node)


@job
def deepcopy(onnx, path, out):
    import copy

    model = onnx.load(path)
    for node in model.graph.node[::100]:
        node.doc_string = "edited"
    yield
    copy.deepcopy(model)


@job
def equal(onnx, path, out):
    first, second = onnx.load(path), onnx.load(path)
    for node in [*first.graph.node[::100], *second.graph.node[::100]]:
        node.doc_string = "edited"
    yield
    _ = first == second


@job
def make_tensor(onnx, path, out):
    importlib.import_module("numpy")
    make, values = onnx.helper.make_tensor, [i / 7 for i in range(1_000_000)]
    yield
    make("large", onnx.TensorProto.FLOAT, [1000, 1000], values)
    for _ in range(10_000):
        make("small", onnx.TensorProto.INT64, [3], [1, 2, 3])


@job
def from_array(onnx, path, out):
    numpy = importlib.import_module("numpy")
    convert, large, small = onnx.numpy_helper.from_array, numpy.ones(2**26, "float32"), numpy.ones(3, "int64")
    yield
    convert(large, "large")
    for _ in range(10_000):
        convert(small, "small")


@job
def read_field(onnx, path, out):
    node = onnx.load(path).graph.node[0]
    yield
    for _ in range(1_000_000):
        _ = node.name


@job
def copy_file(shutil, path, out):
    yield
    shutil.copyfile(path, out)


# `onnx-ir` has an API of its own. These are its forms of the jobs that it can do.


@job
def onnx_ir_load(ir, path, out):
    yield
    ir.load(path)


@job
def onnx_ir_walk(ir, path, out):
    yield
    for node in ir.load(path).graph:
        _ = node.name, node.op_type, [value.name for value in (*node.inputs, *node.outputs)]
        for attribute in node.attributes.values():
            _ = attribute.name, attribute.value


@job
def onnx_ir_rename(ir, path, out):
    yield
    model = ir.load(path)
    model.graph[0].name = "renamed"
    ir.save(model, out)


@job
def onnx_ir_list_weights(ir, path, out):
    yield
    _ = [(name, value.shape) for name, value in ir.load(path).graph.initializers.items()]


@job
def onnx_ir_read_weights(ir, path, out):
    yield
    for value in ir.load(path).graph.initializers.values():
        value.const_value.numpy().max()


# These are timed as a whole, from the start of Python to its end. Each is what follows `python`.

OPTIMIZE = """import onnxruntime, sys
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = sys.argv[2]
options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "out.data")
onnxruntime.InferenceSession(sys.argv[1], options)"""

CONVERTERS = {
    "float16": """from onnxruntime.transformers.float16 import convert_float_to_float16
onnx.save(convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True), sys.argv[2])""",
    "int8": """from onnxruntime.quantization import quantize_dynamic
quantize_dynamic(sys.argv[1], sys.argv[2])""",
    "int4": """from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
quantizer = MatMulNBitsQuantizer(onnx.load(sys.argv[1]))
quantizer.process()
quantizer.model.save_model_to_file(sys.argv[2])""",
}

PROCESSES = {
    **{
        ("onnxkit", f"shrink_{to}"): ["-m", "onnxkit", "shrink", "{path}", "-o", "{out}", "--to", to]
        for to in ("float16", "bfloat16", "int8", "int4")
    },
    **{
        ("onnxruntime", f"shrink_{to}"): ["-c", f"import onnx, sys\n{code}", "{path}", "{out}"]
        for to, code in CONVERTERS.items()
    },
    ("onnxkit", "simplify"): ["-m", "onnxkit", "simplify", "{path}", "-o", "{out}"],
    ("onnxslim", "simplify"): ["-m", "onnxslim", "{path}", "{out}"],
    ("onnxruntime", "simplify"): ["-c", OPTIMIZE, "{path}", "{out}"],
}


def main(package, name, path, out):
    start = time.perf_counter()
    module = importlib.import_module(package)
    if name == "from_scratch":
        from_scratch(module, path)
    elif name != "import":
        steps = JOBS[name](module, path, out)
        next(steps)
        start = time.perf_counter()
        next(steps, None)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
