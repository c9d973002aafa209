"""A user's passes: in `qnnc.compile`, and loaded by `qopt`."""

import runpy
import subprocess
import sys
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import pytest
from support import DIGITS, ROOT, Graph, assert_same_bits
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

import qnnc
from qnnc.dialects.program import STAGES, Program
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.to_loops.weights import find_weights
from qnnc.tools import qopt

EXAMPLE = ROOT / "examples" / "custom_pass" / "prune_weights.py"
LAYERS = ROOT / "tests" / "filecheck" / "Inputs" / "layers.mlir"
PruneWeights = runpy.run_path(str(EXAMPLE))["PruneWeights"]
WEIGHTS, PRUNED = np.int8([[1], [-3], [4], [-100]]), np.int8([[0], [0], [4], [-100]])


def product(rows=2):
    g = Graph()
    return g.model(g.MatMulInteger(g.input("x", (rows, 4), "uint8"), WEIGHTS))


def assert_multiplies_by(model, weights, rows=2):
    x = np.arange(1, 4 * rows + 1, dtype=np.uint8).reshape(rows, 4)
    assert_same_bits(model.run({"x": x}), [x.astype(np.int32) @ weights])


@dataclass(frozen=True)
class Spy(ModulePass):
    name = "spy"
    seen: list = field(default_factory=list)

    def apply(self, ctx, op):
        program = Program(op)
        self.seen.append((program.stage, shape_of(program.signature.inputs.data[0])))


class EraseConstant(ModulePass):
    name = "erase-constant"

    def apply(self, ctx, op):
        next(each for each in op.walk() if isinstance(each, arith.ConstantOp)).detach()


class Refuse(ModulePass):
    name = "refuse"

    def apply(self, ctx, op):
        raise PassFailedException("not today")


@pytest.mark.parametrize("target", ["host", "reference"])
def test_a_pass_changes_a_symbolic_model(target):
    model = qnnc.compile(product("rows"), target, extra_passes={"qnn": [PruneWeights]})
    for rows in (1, 5):
        assert_multiplies_by(model, PRUNED, rows)


def test_a_pass_may_keep_copy_and_hash_its_module():
    modules, copies = [], []

    class Keep(ModulePass):
        name = "keep"

        def apply(self, ctx, op):
            modules.append(op)
            copies.append(deepcopy(find_weights(Program(op))[0].properties))
            assert {*copies[-1].values()} == {*find_weights(Program(op))[0].properties.values()}

    qnnc.compile(product(), extra_passes={"loops": [Keep], "llvm": [Keep]})
    assert len(copies) == 2
    assert_multiplies_by(qnnc.compile(modules[-1]), WEIGHTS)


def test_the_cache_is_neither_read_nor_written(cache_dir):
    passes = {"qnn": [PruneWeights(below=4)]}
    assert_multiplies_by(qnnc.compile(product(), extra_passes=passes), PRUNED)
    assert not list(cache_dir.iterdir())
    assert_multiplies_by(qnnc.compile(product(), extra_passes={"qnn": []}), WEIGHTS)
    assert list(cache_dir.iterdir())
    assert_multiplies_by(qnnc.compile(product(), extra_passes=passes), PRUNED)


def test_each_stage_runs_its_passes_once_and_with_the_chosen_sizes():
    spy = Spy()
    passes = {stage: [spy] for stage in reversed(STAGES)}
    model = qnnc.compile(product("rows"), shapes={"x": (3, 4)}, extra_passes=passes)
    assert spy.seen == [(stage, (3, 4)) for stage in STAGES]
    assert_multiplies_by(model, WEIGHTS, 3)


@pytest.mark.parametrize(
    "target, passes, message",
    [
        ("host", [Spy()], "is a dict such as"),
        ("host", {"nn": [Spy()]}, "names the stage 'nn'"),
        ("host", {"qnn": Spy()}, "must be a list"),
        ("host", {"qnn": ["cse"]}, "holds 'cse', which is no xDSL ModulePass"),
        ("reference", {"linalg": [Spy()]}, "never run: its target stops at the qnn stage"),
        ("vulkan", {"llvm": [Spy()]}, "never run: its target stops at the loops stage"),
        ("host", {"qnn": [EraseConstant]}, "the pass erase-constant left invalid IR"),
        ("host", {"linalg": [Refuse]}, "the pass refuse failed: not today"),
    ],
)
def test_mistakes(target, passes, message):
    with pytest.raises(qnnc.QnncError, match=message):
        qnnc.compile(product(), target, extra_passes=passes)


def test_a_stage_that_the_text_has_left(tmp_path):
    path = tmp_path / "linalg.mlir"
    qopt.main([str(EXAMPLE.with_suffix(".mlir")), "--stop-after", "linalg", "-o", str(path)])
    with pytest.raises(qnnc.QnncError, match="already at the linalg stage"):
        qnnc.compile(path, extra_passes={"qnn": [Spy()]})


def test_the_list_of_passes(capsys):
    assert qopt.main(["--load", str(EXAMPLE), "--list-passes"]) == 0
    listing = capsys.readouterr().out
    assert f"{EXAMPLE}:\n  prune-weights{{below=}}\n      Set each symmetric weight" in listing
    assert "\n  select-implementations{target= exclude= tuning=}\n" in listing
    assert "\n  cse\n" in listing


@pytest.mark.parametrize("target, stage", [("x86-avx2", "linalg"), ("cuda-sm80", "llvm")])
def test_the_printed_pipeline_is_the_real_one(target, stage, capsys):
    def printed(*arguments):
        assert qopt.main(list(arguments)) == 0
        return capsys.readouterr().out

    source, options = str(EXAMPLE.with_suffix(".mlir")), ("--target", target, "--stop-after", stage)
    passes = printed("--print-pipeline", *options)
    assert printed(source, "--print-pipeline", *options) == passes
    assert printed(source, "-p", passes.strip()) == printed(source, *options)


@pytest.mark.parametrize(
    "source, message",
    [
        (None, "cannot read"),
        ("x = 1", "defines no pass"),
        ("def (", "SyntaxError"),
        ("\nimport no_such_module", "pass.py:2: ModuleNotFoundError"),
        ("class P(ModulePass):\n def apply(self, ctx, op): pass", "the pass P needs a name"),
        ("class P(ModulePass):\n name = 'cse'\n def apply(*_): pass", "already a pass called cse"),
    ],
)
def test_files_that_do_not_load(source, message, tmp_path, capsys):
    path = tmp_path / "pass.py"
    if source is not None:
        path.write_text("from xdsl.passes import ModulePass\n" * ("class" in source) + source)
    assert qopt.main([str(DIGITS), "--load", str(path)]) == 1
    assert message in capsys.readouterr().err


def test_text_needs_no_onnx():
    code = "import sys; from qnnc.tools import qopt; qopt.main(); sys.exit('onnx' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code, LAYERS, "-p", "cse"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
