"""Damaging a valid model at random, much as a faulty exporter, a bad copy or a hand would."""

import re
from copy import deepcopy
from itertools import chain

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from qnnc.frontend.onnx.ops import CONVERTERS

INTEGERS = [0, 1, 2, 3, 4, 7, -1, -2, -5, 255, 10**5, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-4, 1e-40, 1e5, 3e38, np.inf, -np.inf, np.nan]
NAMES = ["", "ghost", 'é "\\\n', "0", "a.b"]
TYPES = ["i1", "i4", "i8", "ui8", "si8", "i16", "i32", "i64", "index", "f16", "bf16", "f32", "f64"]


def damage_bytes(data, random):
    start = random.randrange(len(data))
    end = start + random.choice([1, 1, 1, 2, 16])
    replacement = random.choice(
        [b"", random.randbytes(end - start), bytes([data[start] ^ 1 << random.randrange(8)])]
    )
    return data[:start] + replacement + data[end:]


def damage_model(model, random):
    """The bytes of an ONNX model with one to three of its parts changed."""
    model = deepcopy(model)
    for _ in range(random.choice([1, 1, 2, 3])):
        graph = model.graph
        choices = [(_attribute, graph.node)] * 3 + [(_operands, graph.node)] * 2
        choices += [(_constant, graph.initializer)] * 4 + [(_declaration, graph.input)] * 3
        choices += [(_op_type, graph.node), (_declaration, graph.output)]
        choices += [(_opset, model.opset_import)]
        change, parts = random.choice([each for each in choices if each[1]])
        change(random.choice(parts), graph, random)
    return model.SerializeToString()


def _list(values, pool, random):
    values = list(values)
    place = random.randint(0, max(len(values) - 1, 0))
    changed = [*values[:place], random.choice(pool), *values[place + 1 :]]
    everywhere = [random.choice(pool)] * len(values)
    return random.choice([changed] * 4 + [everywhere, values[1:], values[::-1], values + changed])


def _attribute(node, graph, random):
    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    if known and (not node.attribute or random.random() < 0.4):
        name, schema = random.choice(sorted(known.items()))
        node.attribute.insert(0, AttributeProto(name=name, type=int(schema.type), ints=[1, 1]))
        attribute = node.attribute[0]
    elif node.attribute:
        attribute = random.choice(node.attribute)
    else:
        return
    attribute.i, attribute.f = random.choice(INTEGERS), random.choice(FLOATS)
    attribute.ints[:] = _list(attribute.ints, INTEGERS, random)
    attribute.s = random.choice([attribute.s[:-1], attribute.s[::-1], b"\xff", b"SAME_UPPER"])
    if attribute.HasField("t"):
        _constant(attribute.t, graph, random)
    if random.random() < 0.1:
        node.attribute.remove(attribute)
    elif random.random() < 0.1:
        attribute.type = random.choice(AttributeProto.AttributeType.values())


def _operands(node, graph, random):
    names = [each.name for each in chain(graph.input, graph.initializer)]
    names += [name for each in graph.node for name in each.output]
    operands = random.choice([node.input] * 3 + [node.output])
    operands[:] = _list(operands, [*names, *names, *NAMES], random)


def _op_type(node, graph, random):
    node.domain, _, node.op_type = random.choice(sorted(CONVERTERS)).rpartition(".")


def _opset(opset, graph, random):
    opset.version = random.choice([*range(25), -1, 2**40])


def _constant(tensor, graph, random):
    try:
        array = numpy_helper.to_array(tensor).copy()
        match random.randrange(6):
            case 0:
                array = np.resize(array, _list(array.shape, range(5), random)[:5])
            case 1:
                code = random.choice(sorted(helper.get_all_tensor_dtypes()))
                with np.errstate(all="ignore"):
                    array = array.astype(helper.tensor_dtype_to_np_dtype(code))
            case 2:
                raise ValueError
            case _:
                pool = FLOATS if array.dtype.kind == "f" else INTEGERS
                values = np.array(_list(array.ravel().tolist(), pool, random))
                with np.errstate(all="ignore"):
                    values = values.astype(array.dtype)
                array = values.reshape(array.shape if values.size == array.size else -1)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    except Exception:  # the data no longer fits the declaration, or is not meant to
        if random.random() < 0.5:
            tensor.dims[:] = _list(tensor.dims, INTEGERS, random)
        else:
            tensor.data_type = random.randrange(30)


def _declaration(value, graph, random):
    type = value.type.tensor_type
    match random.randrange(8):
        case 0:
            type.elem_type = random.choice(TensorProto.DataType.values())
        case 1:
            value.name = random.choice([*NAMES, *(each.name for each in graph.input)])
        case _:
            sizes = [each.dim_param or each.dim_value for each in type.shape.dim]
            sizes = _list(sizes, [*INTEGERS, "n", "m", "n + 1", None], random)
            value.type.CopyFrom(helper.make_tensor_type_proto(type.elem_type, sizes))


_TOKENS = {
    r"(?<![%\w.#^-])-?\d+(?![\w.])": list(map(str, INTEGERS)),
    r"(?<=[<x])\d+(?=x)": [*map(str, INTEGERS), "?"],
    r"-?\d\.\d+e[+-]\d+": ["0.0", "-1.0", "1e39", "0x7FC00000", "0x7F800000", "1"],
    r"(?:(?<=x)|\b)(?:[su]?i|f)\d+\b|\bindex\b": TYPES,
    r"%\w+": None,
    r"\^\w+|@\w+": None,
    r"\b[a-z]+\.[a-z_.\d]+": None,
    r'"[^"\n]{0,60}"': None,
    r"(?:tensor|memref|vector)<[^<>]*>": None,
    r"\bd\d\b": None,
    r"(?<=[{ ])[\w.]+ = [^,{}\n]+,? ?": [""],
    r"[][(){}<>,:]": ["", *"[](){}<>,:"],
    r"(?m)^.*\n": None,
}
"""What may be replaced, and by what: by default, by another of its kind in the same text."""


def damage_text(text, random):
    """IR with a token or a line changed, once or wherever it occurs."""
    found = []
    while not found:
        pattern = random.choice(list(_TOKENS))
        found = list(re.finditer(pattern, text))
    old = random.choice(found)
    new = random.choice(_TOKENS[pattern] or ["", *(each[0] for each in found)])
    if random.random() < 0.3:
        return re.sub(pattern, lambda each: new if each[0] == old[0] else each[0], text)
    return text[: old.start()] + new + text[old.end() :]
