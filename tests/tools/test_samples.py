"""What `qnnc run` and `qnnc bench` give to a model."""

import re
import sys

import numpy as np
import pytest
from deployed import detector, detector_inputs
from support import DIGITS, Graph, assert_same_bits

import qnnc
from qnnc.tools import cli
from qnnc.tools.samples import random_inputs


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_sum(path, shape, second="y"):
    """x + y, and its largest element."""
    g = Graph()
    total = g.Add(g.input("x", shape, "int32"), g.input(second, shape, "int32"))
    path.write_bytes(g.model(total, g.ReduceMax(total, keepdims=0)).SerializeToString())
    return path


def run(model, *options, **arrays):
    np.savez("in.npz", **arrays)
    status = cli.main(["run", str(model), "--inputs", "in.npz", "--outputs", "out.npz", *options])
    return None if status else list(np.load("out.npz").values())


def test_stacked_samples_run_one_by_one_and_labels_are_ignored(capsys):
    held_out = np.load(DIGITS.with_name("held_out.npz"))
    images = held_out["pixels"][:5].astype(np.float32) / 16
    reference = qnnc.compile(DIGITS, "reference")
    expected = np.concatenate([reference.run({"image": image[None]})[0] for image in images])
    assert_same_bits(run(DIGITS, image=images, labels=held_out["labels"][:5]), [expected])
    assert capsys.readouterr() == ("", "")


def test_progress_shows_on_a_terminal_and_for_several_samples_only(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    model, x = save_sum(tmp_path / "m.onnx", (1, 2)), np.int32([[1, 2], [4, 3], [5, 6]])
    assert_same_bits(run(model, x=x, y=x), [2 * x, np.int32([4, 8, 12])])
    assert "3/3" in capsys.readouterr().err
    assert_same_bits(run(model, x=x[:1], y=x[:1]), [2 * x[:1], np.array(4, np.int32)])
    assert capsys.readouterr().err == ""


def test_outputs_whose_size_the_data_decides_are_kept_apart(tmp_path):
    (tmp_path / "m.onnx").write_bytes(detector().SerializeToString())
    feeds = detector_inputs()
    run("m.onnx", **{name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]})
    reference, stored = qnnc.compile(detector(), "reference"), np.load("out.npz")
    name = reference.outputs[0].name
    expected = [reference.run(feed)[0] for feed in feeds]
    assert_same_bits([stored[f"{name}/{index}"] for index in range(len(feeds))], expected)


def test_an_input_may_be_called_labels(tmp_path):
    model, x = save_sum(tmp_path / "m.onnx", (1, 2), "labels"), np.int32([[1, 2], [3, 4]])
    assert_same_bits(run(model, x=x, labels=10 * x)[:1], [11 * x])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((3, 2), (1, 2), "disagree on the number of samples: 'x' has 3, 'y' has 1"),
        ((0, 2), (0, 2), "'x' holds no samples"),
        ((3, 5), (3, 2), r"'x' must have shape \(1, 2\), not \(3, 5\)"),
    ],
)
def test_bad_stacks(x, y, message, tmp_path, capsys):
    model = save_sum(tmp_path / "m.onnx", (1, 2))
    assert run(model, x=np.zeros(x, np.int32), y=np.zeros(y, np.int32)) is None
    assert re.search(message, capsys.readouterr().err)


def test_question_mark_leaves_a_size_symbolic(tmp_path, capsys):
    model = save_sum(tmp_path / "m.onnx", ("batch", "length"))
    shapes = ["--shape", "x=?x3", "--shape", "y=?x3"]
    assert cli.main(["compile", str(model), "-o", "m.qnnc", *shapes]) == 0
    assert qnnc.load("m.qnnc").inputs[0].shape == ("batch", 3)

    x = np.arange(6, dtype=np.int32).reshape(2, 3)  # one batch, and not two samples
    assert_same_bits(run("m.qnnc", x=x, y=x), [2 * x, np.array(10, np.int32)])
    assert run("m.qnnc", "--shape", "x=2x3", x=x, y=x) is None
    assert "already compiled, so --shape does not apply" in capsys.readouterr().err


def test_bench_needs_the_sizes_of_a_symbolic_model(tmp_path, capsys):
    source = save_sum(tmp_path / "m.onnx", ("batch", 3))
    model = qnnc.compile(source)
    model.save("m.qnnc")
    assert [each.shape for each in random_inputs(model, {"y": (4, None)}).values()] == [(4, 3)] * 2
    np.savez("in.npz", **random_inputs(model, {"x": (2, 3)}), labels=np.zeros(2))

    def bench(path, *options):
        cli.main(["bench", str(path), "--runs", "1", *options])
        return "".join(capsys.readouterr())

    for path in (source, "m.qnnc"):
        assert "give --shape or --inputs" in bench(path)
        assert "median" in bench(path, "--shape", "x=4x3", "--shape", "y=4x3")
        assert "median" in bench(path, "--inputs", "in.npz")
    assert "4x5 contradicts input 'x'" in bench("m.qnnc", "--shape", "x=4x5")
    assert "contradicts input 'y'" in bench("m.qnnc", "--shape", "x=4x3", "--shape", "y=5x3")
    assert "unknown input 'z'" in bench("m.qnnc", "--shape", "z=4x3")
