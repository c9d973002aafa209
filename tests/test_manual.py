"""The manual is current: its generated parts, its links and its Python."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from float_models import cnn, images
from stateful_models import running_sum
from support import DIGITS, ROOT, Graph
from tflite_cases import written

import qnnc
from qnnc.dialects.program import STAGES
from qnnc.lowering.pipeline import PASSES

manual = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_manual.py")))
RESULTS = ROOT / "benchmarks" / "results.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STALE = "run `make docs`, and read what it changed"


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_of(manual.REFERENCES)
def test_the_references_are_those_of_the_code(page):
    assert page.read_text() == manual.with_references(page.read_text()), STALE


def test_the_tutorial_shows_real_output():
    def without_numbering(text):
        return re.sub(r"%\w+", "%", text)

    text = manual.TUTORIAL.read_text()
    assert without_numbering(text) == without_numbering(manual.with_outputs(text)), STALE


def test_every_lowering_pass_has_a_lit_test_of_its_own():
    for stage in STAGES[1:]:
        for kind in PASSES[stage]:
            test = (ROOT / "tests" / "filecheck" / stage / f"{kind.name}.mlir").read_text()
            assert re.search(rf"RUN: qopt %s .*-p '?{kind.name}\b", test), kind.name


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_of([*PAGES, RESULTS])
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), link
        assert not anchor or anchor in anchors(linked), link


def test_the_readme_lists_every_page():
    assert not [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()]


def python_of(page):
    blocks = re.findall(r"(<!-- not run.*\n)? *```python\n((?s:.*?))```", page.read_text())
    return "\n".join(code for excuse, code in blocks if not excuse)


@each_of([page for page in PAGES if python_of(page) and page != manual.TUTORIAL])
def test_the_python_runs(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec(python_of(page), given(page.name))


def given(page):
    """Writes the files, and returns the variables, that a page takes its reader to have."""
    random = np.random.default_rng(0)
    if page == "quantization.md":
        onnx.save(cnn(), "net.onnx")
        return {"feeds": images(2), "first_shard": images(1), "second_shard": images(1, seed=2)}
    if page == "onnx-ops.md":
        return {"model": onnx.load(DIGITS), "x": random.random((1, 1, 8, 8), np.float32)}
    if page == "sizes.md":
        g = Graph()
        ids = g.input("input_ids", ("batch_size", "sequence_length"), "int64")
        onnx.save(g.model(g.Gather(random.random((4, 384), np.float32), ids)), "minilm.onnx")
        return {"qnnc": qnnc, "b": qnnc.Builder()}
    if page == "streams.md":
        onnx.save(running_sum(), "detector.onnx")
        return {"qnnc": qnnc, "chunks": random.random((2, 1, 3), np.float32)}
    if page == "tflite.md":
        data, ((first,), (second,)) = written("svdf-int8", 0)
        Path("kws.tflite").write_bytes(data)
        return {"features": first, "chunks": [first, second]}
    if page == "detectors.md":
        g = Graph()
        scores = g.input("images", (1, 1, 2), "float32")
        boxes = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]])
        onnx.save(g.model(g.NonMaxSuppression(boxes, scores, np.int64([2]))), "detector.onnx")
        return {"qnnc": qnnc, "images": random.random((1, 1, 2), np.float32)}
    return {}
