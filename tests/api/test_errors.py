"""Bad input gets a short message that names the cause."""

import numpy as np
import pytest
from support import DIGITS, Graph

import qnnc
from qnnc.tools import qopt

F32 = np.float32
WEIGHTS = np.ones((64, 3, 30, 30), np.int8)


def refusal(action, *arguments, **options):
    with pytest.raises(qnnc.QnncError) as caught:
        action(*arguments, **options)
    assert len(str(caught.value)) < 600
    assert not getattr(caught.value, "__notes__", None)
    return str(caught.value)


def test_missing_file(tmp_path):
    assert "No such file" in refusal(qnnc.compile, tmp_path / "absent.onnx")
    assert "No such file" in refusal(qnnc.load, tmp_path / "absent.qnnc")
    assert "directory" in refusal(qnnc.compile, tmp_path)


def test_all_unsupported_ops_are_listed_with_their_nodes():
    g = Graph()
    x = g.Warp(g.input("x", (4,), F32), name="first", domain="org.example")
    for index in range(5):
        x = g.Unheard(g.Relu(x), name=f"layer{index}")
    message = refusal(qnnc.compile, g.model(x))
    assert "org.example.Warp: 'first'" in message
    assert "Unheard: 'layer0', 'layer1', 'layer2' and 2 more" in message


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.Relu("ghost", name="n"), "Relu node 'n' names 'ghost'"),
        (lambda g, x: g.Relu(g.Add(x, "Relu1_0")), "cycle"),
        (lambda g, x: g.Conv(x, name="n"), "Conv node 'n': input 1 is missing"),
        (lambda g, x: g.Conv(x, WEIGHTS[:, :2].astype(F32)), "has 3 channels, but weights (64, 2"),
        (lambda g, x: g.Conv(x, WEIGHTS.astype(F32)), "spans 30 cells"),
        (
            lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], strides=[0, 1]),
            "strides must be positive",
        ),
        (lambda g, x: g.MaxPool(x, kernel_shape="big"), "'kernel_shape' must be of type INTS"),
        (lambda g, x: g.AveragePool(x, kernel_shape=[2, 2], outputs=2)[1], "only its first output"),
        (lambda g, x: g.Reshape(x, [5, -1]), "192 elements, and cannot become (5, -1)"),
        (lambda g, x: g.dq(WEIGHTS, [1, 2], np.int8(0), 0), "vector of 64 along axis 0"),
        (lambda g, x: g.Add(x, np.ones(1, np.complex64)), "complex64 tensors are not supported"),
    ],
)
def test_invalid_graph(build, cause):
    g = Graph()
    assert cause in refusal(qnnc.compile, g.model(build(g, g.input("x", (1, 3, 8, 8), F32))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "z80"}, "unknown target 'z80'; the targets are host, reference"),
        ({"threads": 0}, "threads must be an integer from 1"),
        ({"shapes": {"picture": (1,)}}, "'picture', but the inputs are ['image']"),
        ({"shapes": {"image": (2, 1, 8, 8)}}, "is [1, 1, 8, 8], and cannot be [2, 1, 8, 8]"),
        ({"outputs": ["nothing"]}, "'nothing', but the graph has no such tensor"),
    ],
)
def test_bad_option(options, cause):
    assert cause in refusal(qnnc.compile, DIGITS, **options)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (
            {"img": 0},
            "unknown input 'img', missing input 'image'; the model takes 'image' (float32",
        ),
        ({"image": np.zeros((1, 8, 8), F32)}, "must have shape (1, 1, 8, 8), not (1, 8, 8)"),
        ({"image": np.zeros((1, 1, 8, 8), np.uint8)}, "must have dtype float32, not uint8"),
        ({"image": [[1], [2, 3]]}, "'image' is not an array"),
        ([0], "must be a dict"),
    ],
)
@pytest.mark.parametrize("target", ["host", "reference"])
def test_bad_input(inputs, cause, target):
    assert cause in refusal(qnnc.compile(DIGITS, target).run, inputs)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda b, x: b.input("x", (1,), "int8"), "already an input named 'x'"),
        (lambda b, x: b.input("y", (0, 2), "int8"), "sizes must be positive"),
        (lambda b, x: b.input("y", (2,), "complex64"), "dtype must be one of"),
        (lambda b, x: b.conv2d(x, WEIGHTS, input_zero_point=256), "must fit uint8, but holds 256"),
        (lambda b, x: b.conv2d(x, WEIGHTS, input_zero_point=[1, 2, 3]), "reduced axis 1"),
        (lambda b, x: b.conv2d(x, WEIGHTS.astype(F32)), "weights must hold one of i8, ui8"),
        (lambda b, x: b.conv2d(x, WEIGHTS, padding=(1, 2, 3)), "padding must be 4"),
        (lambda b, x: b.dequantize(x, np.ones((3, 1))), "but has shape (3, 1)"),
        (lambda b, x: b.relu(qnnc.Builder().input("x", (1,), "int8")), "another builder"),
        (lambda b, x: b.build(), "at least one output"),
    ],
)
def test_builder_mistake_leaves_the_builder_usable(build, cause):
    b = qnnc.Builder()
    x = b.input("x", (1, 3, 30, 30), "uint8")
    assert cause in refusal(build, b, x)
    assert qnnc.compile(b.build(b.relu(x, 1)), "reference").outputs[0].shape == (1, 3, 30, 30)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('qnnc.target = "x86-avx2"', 'qnnc.target = "generic"', "has no intrinsic llvm.x86.avx2"),
        ("llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512", "has no intrinsic"),
        ("llvm.umin", "llvm.x86.avx2.pmadd.wd", "LLVM refuses the module"),
        ('qnnc.target = "x86-avx2"', 'qnnc.target = "z80"', "unknown target"),
    ],
)
def test_edited_text_cannot_abort_llvm(old, new, cause, tmp_path):
    path = tmp_path / "edited.mlir"
    qopt.main([str(DIGITS), "--target", "x86-avx2", "--stop-after", "llvm", "-o", str(path)])
    path.write_text(path.read_text().replace(old, new))
    assert cause in refusal(qnnc.compile, path)
