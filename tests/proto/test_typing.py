import subprocess
import sys

PROGRAM = """
import onnxkit
model = onnxkit.load("model.onnx")
reveal_type(model.graph.node[0].attribute[0].g.initializer.add().dims[0])
reveal_type(model.graph.input[0].type.sequence_type.elem_type.denotation)
reveal_type(onnxkit.helper.make_tensor("t", onnxkit.TensorProto.FLOAT, [], [1]).data_type)
model.graph.name = 3
model.grpah
"""


def test_mypy_knows_the_type_of_each_field(tmp_path):
    command = [sys.executable, "-m", "mypy", "-c", PROGRAM]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert [line.split('"')[1].removeprefix("builtins.") for line in lines[:3]] == ["int", "str", "int"]
    assert "Incompatible types in assignment" in lines[3]
    assert 'has no attribute "grpah"' in lines[4]
