"""Models that are damaged at random."""

import random

import onnxkit
from onnxkit import TensorProto, helper
from onnxkit._wire import find_all

FAR = 2**63 - 1


def damage(model, rng):
    odd = [-(2**63), -2, -1, 0, 1, 2, 3, 7, 2**31, FAR]
    nodes = find_all(model, onnxkit.NodeProto)
    node = rng.choice(nodes)
    kind = rng.randrange(7)
    if kind == 0:
        node.op_type = rng.choice(nodes).op_type
    elif kind == 1:
        names = rng.choice([node.input, node.output])
        names.insert(rng.randint(0, len(names)), rng.choice(["", "missing", *rng.choice(nodes).output]))
        del names[: rng.randrange(3)]
    elif kind == 2 and node.attribute:
        attribute = rng.choice(node.attribute)
        attribute.i, attribute.s = rng.choice(odd), b"\xff"
        attribute.ints[:] = rng.choices(odd, k=rng.randrange(5))
    elif kind == 3 and (shapes := find_all(model, onnxkit.TensorShapeProto)):
        shape = rng.choice(shapes)
        shape.dim.add(dim_value=rng.choice(odd))
        del shape.dim[: rng.randrange(3)]
    elif kind == 4 and (tensors := find_all(model, TensorProto)):
        tensor = rng.choice(tensors)
        tensor.dims[:], tensor.data_type = rng.choices(odd, k=rng.randrange(3)), rng.randrange(40)
    elif kind == 5 and (types := find_all(model, onnxkit.TypeProto)):
        rng.choice(types).CopyFrom(
            rng.choice([onnxkit.TypeProto(), helper.make_sequence_type_proto(types[0])])
        )
    elif kind == 6:
        model.opset_import[0].version = rng.randrange(30)


def test_no_damage_makes_inference_raise(operator_cases, seed=0):
    rng = random.Random(seed)
    faulty = 0
    for case in operator_cases:
        model = onnxkit.load_from_string(case.model)
        for _ in range(2):
            damage(model, rng)
        faulty += bool(onnxkit.infer(model).faults)
    assert faulty > len(operator_cases) // 4
