"""The text of the linalg stage says what is computed, and each later pass takes one step."""

import re
from functools import cache
from itertools import islice

import pytest
from gpus import compile_for_gpu
from marked_layers import LAYERS, ROUTINES, inputs_for, linalg_stage
from runnable import compile_runnable
from support import assert_same_bits, slow
from upstream_mlir import run_upstream

import qnnc
from qnnc.dialects.program import Program
from qnnc.frontend.text import parse, to_text
from qnnc.lowering.pipeline import PASSES
from qnnc.tools import qopt


def compiled(text):
    return compile_runnable(parse(text, "the test"), "x86-avx2")


@cache
def original(name):
    """Its text, inputs, and qnnc's outputs."""
    model = compiled(text := to_text(linalg_stage(name).module))
    return text, (inputs := inputs_for(model)), model.run(inputs)


def as_loops(text):
    return re.sub(r'implementation = "[^"]*"', 'implementation = "loops"', text)


def one_pass_at_a_time(text, folder):
    """Each is given the text that the last one printed."""
    (path := folder / "0.mlir").write_text(text)
    for number, kind in enumerate(PASSES["loops"], 1):
        printed = folder / f"{number}.mlir"
        assert qopt.main([str(path), "-p", kind.name, "-o", str(printed)]) == 0
        yield (path := printed).read_text()


@pytest.mark.parametrize("name", LAYERS)
def test_upstream_computes_the_same_bits(name):
    text, inputs, outputs = original(name)
    assert_same_bits(run_upstream(Program(parse(text, name)), inputs, outputs), outputs)


@pytest.mark.parametrize("name", [name for name in LAYERS if name not in ROUTINES])
def test_plain_loops_compute_the_same_bits(name):
    text, inputs, outputs = original(name)
    assert as_loops(text) != text
    assert_same_bits(compiled(as_loops(text)).run(inputs), outputs)


@pytest.mark.parametrize(
    "name",
    [
        each if each in ("outliers by vector", "measured sums", "attention") else slow(each)
        for each in LAYERS
    ],
)
def test_the_passes_one_by_one(name, tmp_path):
    text, inputs, outputs = original(name)
    *_, last = one_pass_at_a_time(text, tmp_path)
    assert 'qnnc.stage = "loops"' in last and "linalg." not in last
    assert_same_bits(compiled(last).run(inputs), outputs)


@pytest.mark.parametrize("target", ["cuda-sm80", slow("vulkan")])
def test_the_passes_one_by_one_for_a_gpu(target, tmp_path):
    _, inputs, outputs = original("digits")
    *_, last = one_pass_at_a_time(to_text(linalg_stage("digits", target).module), tmp_path)
    assert_same_bits(compile_for_gpu(parse(last, "the test"), target).run(inputs), outputs)


def test_narrow_sums_have_outliers_here(tmp_path):
    for name in ("outliers by element", "outliers by vector"):
        _, split = islice(one_pass_at_a_time(original(name)[0], tmp_path), 2)
        entries = re.findall(r"%(\w+)\] : memref<\d+xi8> to memref<\?xi32>", split)
        counts = [int(re.search(rf"%{each} = arith.constant (\d+)", split)[1]) for each in entries]
        assert max(counts) > 1000


_MATRIX = r"dense<\[\[1, 1, 1, 1, 1, 0\], .*?> :"

EDITS = {
    "a zeroed transform": ("winograd", _MATRIX, "dense<0> :", "needs input 2 to be"),
    "another Winograd body": ("winograd", "arith.muli", "arith.subi", "computes only the sum"),
    "another product": (
        "outliers by element",
        "arith.muli",
        "arith.subi",
        "only a sum of products",
    ),
    "another depthwise body": ("depthwise", "arith.muli", "arith.subi", "only a depthwise"),
    "another last step of a sum": ("symbolic sum", "cmpi uge", "cmpi ugt", "in 16 lanes"),
    "a saturating instruction": (
        "outliers by element",
        r'"narrow-sums"(.*?), outliers = "by-element"',
        r'"dot-product"\1',
        "is not exact with vpmaddubsw",
    ),
    "measured sums of another product": (
        "measured sums",
        "arith.extui",
        "arith.extsi",
        "cannot compute",
    ),
    "measured sums of unsigned weights": (
        "measured sums",
        "arith.extsi",
        "arith.extui",
        "signed weights",
    ),
    "measured sums in shorter pieces": ("measured sums", "joined = 8", "joined = 4", "joined = 8"),
    "a tile that is not packed": (
        "winograd",
        r"tile = array<i64: (\d+), \d+>",
        r"tile = array<i64: \1, 40>",
        "not packed for",
    ),
    "a malformed tile": (
        "winograd",
        r"tile = array<.*?>",
        'tile = "large"',
        "tile must be an array",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_implementation_refuses_what_it_would_not_compute(edit):
    name, old, new, complaint = EDITS[edit]
    edited, count = re.subn(old, new, original(name)[0], count=1)
    assert count
    with pytest.raises(qnnc.ModelError, match=complaint):
        compiled(edited)


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("winograd", _MATRIX, "dense<1> :"),
        ("outliers by element", "arith.muli", "arith.subi"),
        ("selection", r"(arith.cmpi) sgt(.*\n.*\n.*cmpi ult)", r"\1 slt\2"),
    ],
)
def test_an_edit_changes_the_result_as_it_does_upstream(name, old, new):
    text, inputs, outputs = original(name)
    edited = as_loops(re.sub(old, new, text, count=1))
    changed = compiled(edited).run(inputs)
    assert any((a != b).any() for a, b in zip(changed, outputs, strict=True))
    assert_same_bits(changed, run_upstream(Program(parse(edited, name)), inputs, outputs))
