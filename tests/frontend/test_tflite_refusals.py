"""What a TFLite file cannot have, and what is said of one that is cut short or damaged."""

import struct
from contextlib import suppress
from functools import cache
from random import Random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from commands import compile_complaint
from mutations import FLOATS, damage_bytes
from support import DIGITS, slow
from tflite_cases import CASES, FLOAT, I8, I32, written
from tflite_writer import Writer, packed

import qnnc

pytestmark = pytest.mark.filterwarnings("error")

INTEGERS = [0, 1, 2, 3, 4, 7, -1, -2, 127, 10**5, 2**31 - 1, -(2**31)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.tflite"


def saved(path, writer, *outputs):
    path.write_bytes(writer.finish(*outputs, infers_shapes=False))
    return path


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("FlexErf", "TFLITE_BUILTINS"),
        ("edgetpu-custom-op", "Edge TPU"),
        ("ethos-u", "Vela"),
        ("DISPATCH_OP", "NPU"),
        ("My\nOp", "--output-names"),
        ("HASHTABLE_FIND", "--output-names"),
    ],
)
def test_an_op_is_refused_by_name(name, remedy, path):
    m = Writer()
    negated = m.op("NEG", [m.input([2], FLOAT)], (FLOAT,))
    saved(path, m, m.op(name, [m.op(name, [negated], (FLOAT,))], (FLOAT,)))
    message = compile_complaint(path)
    assert f"{name!r} (2)" in message and remedy in message
    (before,) = qnnc.compile(path, "reference", outputs=["t1"]).run(np.float32([1, -2]))
    assert before.tolist() == [-1, 2]


def test_an_op_of_a_later_schema_is_refused_by_number(path):
    m = Writer()
    y = m.op("NEG", [m.input([2], FLOAT)], (FLOAT,))
    m.model.operatorCodes[0].builtinCode = 9999
    assert "'builtin op 9999' (1)" in compile_complaint(saved(path, m, y))


def test_strings_are_refused(path):
    m = Writer()
    y = m.op("RESHAPE", [m.input([2], "string"), [-1]], ("string",))
    assert "string tensors, such as 't0'" in compile_complaint(saved(path, m, y))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x1c\0\0\0TFL2" + bytes(40), "is not a TFLite model"),
        (b"\xff\xff\xff\x7fTFL3", "damaged or cut short"),
    ],
)
def test_another_kind_of_file(data, message, path):
    path.write_bytes(data)
    assert message in compile_complaint(path)


def test_the_contents_say_which_format_it_is(path):
    path.write_bytes(DIGITS.read_bytes())
    assert qnnc.compile(path, "reference").inputs[0].name == "image"
    (other := path.with_suffix(".bin")).write_bytes(written("softmax-int8", 0)[0])
    assert qnnc.compile(other, "reference").inputs[0].name == "t0"


def test_a_file_that_is_cut_anywhere(path):
    data, _ = written("convolution-CONV_2D-int8", 0)
    for size in range(8, len(data), 1 + len(data) // 150):
        path.write_bytes(data[:size])
        with pytest.raises(qnnc.ModelError, match="damaged or cut short"):
            qnnc.compile(path, "reference")


def _broadcast(m):
    return m.op("BROADCAST_TO", [m.input([1], I8), [2**16, 2**16]], (I8,))


def _many_axes(m):
    return m.op("NEG", [m.input([1] * 33, FLOAT)], (FLOAT,))


def _sparse(m):
    levels = [schema.DimensionMetadataT(0, 2**15)] * 2
    sparsity = schema.SparsityParametersT([0, 1], [], levels)
    stored = m.constant(np.float32([1]), shape=[2**15, 2**15], sparsity=sparsity)
    return m.op("MUL", [m.input([1], FLOAT), m.op("DENSIFY", [stored], (FLOAT,))], (FLOAT,))


def _wide_window(m):
    options = {"strideH": 1, "strideW": 1, "filterHeight": 1, "filterWidth": 2**25}
    return m.op("MAX_POOL_2D", [m.input([1, 2, 2, 1], FLOAT)], (FLOAT,), **options)


def _recursive(m):
    return m.op("IF", [m.input([], "bool")], (I32,), thenSubgraphIndex=0, elseSubgraphIndex=0)


def _doubling_calls(m):
    def branch(inner, callee):
        flag, indices = inner.input([], "bool"), dict.fromkeys(("then", "else"), callee)
        options = {f"{name}SubgraphIndex": index for name, index in indices.items()}
        return [inner.op("IF", [flag, flag], ("bool",), **options)]

    callee = m.subgraph(lambda inner: [inner.input([], "bool")])
    for _ in range(24):
        callee = m.subgraph(lambda inner, callee=callee: branch(inner, callee))
    return branch(m, callee)[0]


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (_broadcast, "2147483647 elements"),
        (_many_axes, "at most 32"),
        (_sparse, "limit of 1.0 GiB"),
        (_wide_window, "16777216 cells"),
        (_recursive, "call themselves"),
        (_doubling_calls, "1,000,000 nodes"),
    ],
)
def test_a_limit(write, limit, path):
    m = Writer()
    assert limit in compile_complaint(saved(path, m, write(m)))


def test_a_list_longer_than_the_file(path):
    data = bytearray(written("softmax-int8", 0)[0])
    table = schema.Model.GetRootAs(data)._tab
    buffers = table.Vector(table.Offset(12))
    struct.pack_into("<I", data, buffers - 4, 900_000)
    path.write_bytes(data)
    assert "lists more than a file of its size can hold" in compile_complaint(path)


def damage_fields(data, random):
    """A well-formed file, in which a field of a tensor or an op, or a constant, is changed."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = random.choice(model.subgraphs)
    parts = [graph, *graph.tensors, *graph.operators, *model.operatorCodes, *model.buffers[1:]]
    parts += [each.quantization for each in graph.tensors]
    parts += [each.builtinOptions for each in graph.operators] * 3
    fields = [
        (part, name, value)
        for part in filter(None, parts)
        for name, value in vars(part).items()
        if isinstance(value, int | float | np.ndarray)
    ]
    part, name, value = random.choice(fields)
    if isinstance(value, np.ndarray):
        entry = random.choice(FLOATS if value.dtype.kind == "f" else INTEGERS)
        changed = value.copy()
        if value.size:
            changed[random.randrange(value.size)] = np.array(entry).astype(value.dtype)
        value = random.choice([changed] * 3 + [value[1:], value[:0], np.tile(value, 2)])
    else:
        value = random.choice(FLOATS if isinstance(value, float) else INTEGERS)
    setattr(part, name, value)
    with suppress(TypeError, AttributeError):  # the field's type cannot hold that
        return packed(model)
    return data


@pytest.mark.parametrize("count", [60, slow(4000)])
def test_a_damaged_model_compiles_or_is_refused(count, path):
    """The file that fails stays at `path`."""
    model_of, refused = cache(lambda name: written(name, 0)[0]), 0
    for random in map(Random, range(count)):
        damage = random.choice([damage_bytes, damage_fields, damage_fields, damage_fields])
        path.write_bytes(damage(model_of(random.choice(sorted(CASES))), random))
        try:
            qnnc.compile(path, "reference")
        except qnnc.QnncError as error:
            assert len(str(error)) < 900
            refused += 1
    assert refused > count / 5
