"""`qnnc verify`, and `qnnc quantize` as a command."""

import io
import re
import sys
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from float_models import (
    cnn,
    images,
    outputs_of,
    relative_error,
    sequences,
    stacked,
    transformer,
    vector,
    weights,
)
from onnx import numpy_helper
from onnxruntime import quantization
from support import DIGITS, Graph

import qnnc
from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.program import describe
from qnnc.tools import cli

MARKUP = '<script>alert("&")</script>'


def command(*arguments):
    return cli.main([str(argument) for argument in arguments])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(cnn(head=MARKUP), "net.onnx")
    labels = outputs_of(cnn(), images()).argmax(axis=-1).ravel()
    labels[:2] = (labels[:2] + 1) % 5
    np.savez("data.npz", **stacked(images()), labels=labels)
    return tmp_path


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_quantize_then_find_a_spoilt_scale(files, capsys):
    assert command("quantize", "net.onnx", "--data", "data.npz", "-o", "q.onnx") == 0
    assert capsys.readouterr().err == ""
    model = onnx.load("q.onnx")
    (up,) = (node for node in model.graph.node if node.name == "up")
    (dequantize,) = (node for node in model.graph.node if node.output[0] == up.input[0])
    (scale,) = (each for each in model.graph.initializer if each.name == dequantize.input[1])
    narrow = numpy_helper.to_array(scale) / 4
    scale.CopyFrom(numpy_helper.from_array(narrow, scale.name))
    onnx.save(model, "q.onnx")

    options = "--against", "net.onnx", "--data", "data.npz", "--report", "out.html"
    assert command("verify", "q.onnx", *options) == 0
    printed = capsys.readouterr().out
    name, _, alone, _, clipped, *_ = printed.splitlines()[1].split()
    floats = qnnc.compile("net.onnx", "reference", outputs=[up.input[0].removesuffix("_rounded")])
    values = np.array([floats.run(feed) for feed in images()])
    assert (name, clipped) == ("up", f"{np.mean(values > 255.5 * narrow):.3%}")
    assert float(alone) < 15 < 30 < float(printed.splitlines()[2].split()[2])
    error = float(re.search(r"relative error ([\d.]+)%", printed)[1]) / 100
    assert error == pytest.approx(relative_error(model, cnn(), images()), rel=0.02)
    labels = np.load("data.npz")["labels"]
    accuracy = np.mean(outputs_of(model, images()).argmax(axis=-1).ravel() == labels)
    assert f"top-1 accuracy: float 75.0%, quantized {accuracy:.1%}" in printed

    page = Page((files / "out.html").read_text())
    assert "1. up" in page.texts
    assert MARKUP in page.texts
    assert page.tags.count("svg") > page.tags.count("figure") >= 6
    assert not {"script", "link", "img", "src", "href"} & {*page.tags, *page.attributes}


def test_masked_scores_are_not_scored():
    model = qnnc.quantize(transformer(), method="global", global_scale=200)
    comparison = qnnc.compare(model, transformer(), sequences(2))
    products = [node.name for node in transformer().graph.node if node.op_type == "MatMul"]
    assert [layer.name for layer in comparison.layers] == products
    assert all(np.isfinite(layer.accumulated.snr) for layer in comparison.layers)
    assert comparison.accuracies is None


def two_layers():
    random, g = np.random.default_rng(0), Graph(17)
    x = g.input("x", (1, 3, 8, 8), "float32")
    x = g.Relu(g.Conv(x, weights(random, 4, 3, 1, 1), vector(random, 4), name="first"))
    return g.model(g.Conv(x, weights(random, 4, 4, 1, 1), vector(random, 4), name="second"))


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(images())

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic", "renamed"])
def test_files_from_other_quantizers(form, tmp_path):
    path, original = tmp_path / "q.onnx", two_layers()
    if form == "renamed":
        model = qnnc.quantize(original, method="global", global_scale=4)
        onnx.save(onnx.compose.add_prefix(model, "again/", rename_inputs=False), path)
    elif form == "dynamic":
        quantization.quantize_dynamic(two_layers(), path, weight_type=quantization.QuantType.QUInt8)
    else:
        chosen = quantization.QuantFormat[form]
        quantization.quantize_static(two_layers(), path, Reader(), quant_format=chosen)
    comparison = qnnc.compare(path, original, images())
    first, second = comparison.layers
    assert "first" in first.name
    assert "second" in second.name
    assert all(30 < layer.added.snr < 60 and layer.clipped < 0.002 for layer in (first, second))
    (output,) = comparison.outputs.values()
    assert output.snr == pytest.approx(second.accumulated.snr, abs=0.5)


def test_models_that_are_no_pair():
    model = qnnc.quantize(cnn(), method="global")
    for pair, message in (
        ((cnn(), model), "not quantized; the two models seem to be swapped"),
        ((model, model), "give the float original"),
        ((model, transformer()), r"takes 'x' \(float32\), but the float one 'kept'"),
    ):
        with pytest.raises(qnnc.ModelError, match=message):
            qnnc.compare(*pair, images())


def test_target_matches_the_reference(files, capsys):
    onnx.save(transformer(), "net.onnx")
    np.savez("data.npz", **stacked(sequences(2)))
    options = "--method", "global", "--per-tensor", "--activation-type", "int8"
    assert command("quantize", "net.onnx", *options, "-o", "q.mlir") == 0
    assert "xui8>" not in (files / "q.mlir").read_text()
    assert command("verify", "q.mlir", "--target", "host", "--data", "data.npz") == 0
    assert re.search(r"matches the reference in all \d\d layers, on 2", capsys.readouterr().out)


def test_the_first_layer_that_differs_is_named(monkeypatch, capsys):
    """The reference errs in each convolution but the first. No later layer inherits the fault."""
    evaluate, faulty = reference.evaluate, []

    def off_by_a_few(op, operands):
        results = evaluate(op, operands)
        if isinstance(op, qnn.Conv2DOp) and "stem" not in describe(op):
            faulty.append(re.search("'.*'", describe(op))[0])
            return [results[0] + 5000]
        return results

    monkeypatch.setattr(reference.running, "evaluate", off_by_a_few)
    assert command("verify", DIGITS, "--target", "generic") == 1
    expected = rf"generic differs .* in {len(faulty)} of \d+ layers; the first is {faulty[0]} "
    assert re.search(expected + r"\(qnn.conv2d \+ qnn.requantize", capsys.readouterr().err)


@pytest.mark.parametrize(("error", "status"), [(1e-6, 0), (1e-4, 1)])
def test_float_layers_have_a_tolerance_that_a_mask_does_not_widen(
    files, monkeypatch, error, status
):
    g, evaluate = Graph(17), reference.evaluate
    mask = np.float32([0, 0, 0, np.finfo(np.float32).min])
    onnx.save(g.model(g.Add(g.input("x", (8, 4), "float32"), mask)), "mask.onnx")

    def drifting(op, operands):
        return [
            each + np.float32(error * isinstance(op, nn.AddOp)) for each in evaluate(op, operands)
        ]

    monkeypatch.setattr(reference.running, "evaluate", drifting)
    assert command("verify", "mask.onnx", "--target", "host") == status


def test_a_failure_keeps_the_output(files, capsys):
    (files / "q.onnx").write_bytes(b"precious")
    np.savez("bad.npz", x=np.full((2, 3, 8, 8), np.nan, np.float32))
    before = set(files.iterdir())
    for arguments, message in (
        (["net.onnx", "--data", "bad.npz"], "sample 0 of bad.npz: input 'x' holds NaN"),
        (["net.onnx"], "give calibration samples with --data"),
        ([DIGITS, "--data", "data.npz"], "already quantized"),
    ):
        assert command("quantize", *arguments, "-o", "q.onnx") == 1
        assert re.fullmatch(f"qnnc: error: .*{message}.*\n", capsys.readouterr().err)
    assert (files / "q.onnx").read_bytes() == b"precious"
    assert set(files.iterdir()) == before
    for arguments in ([], ["--against", "net.onnx"], ["--target", "host", "--report", "r.html"]):
        with pytest.raises(SystemExit, match="2"):
            command("verify", "q.onnx", *arguments)


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    qnnc.quantize(two_layers(), images(3))
    assert re.search(r"calibrating: .*/3 .*rounding weights", terminal.getvalue(), re.DOTALL)
