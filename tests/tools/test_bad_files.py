"""A damaged file stops every command with a message that names the cause, and spoils no output."""

import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import compile_complaint, complaint, qnnc_command, qopt_command
from onnx import AttributeProto, TensorProto, helper
from support import DATA, DIGITS, Graph

import qnnc

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
SAVED = (DATA / "formats" / "digits-v1.qnnc").read_bytes()
IMAGE = np.zeros((1, 1, 8, 8), np.float32)


def each_file(*cases):
    return pytest.mark.parametrize(
        ("name", "contents", "cause"), cases, ids=[name for name, *_ in cases]
    )


def onnx_bytes(build):
    g = Graph()
    return g.model(build(g, g.input("image", IMAGE.shape, IMAGE.dtype))).SerializeToString()


def absurdly_nested_branches():
    model = onnx.load_from_string(onnx_bytes(lambda g, x: g.If(x)))
    node = model.graph.node[0]
    for _ in range(200):
        node = node.attribute.add(name="then_branch", type=AttributeProto.GRAPH).g.node.add()
    return model.SerializeToString()


def recursive_function():
    model = onnx.load_from_string(onnx_bytes(lambda g, x: g.Again(x, domain="own")))
    body = [helper.make_node("Again", ["a"], ["b"], domain="own")]
    model.functions.append(helper.make_function("own", "Again", ["a"], ["b"], body, []))
    return model.SerializeToString()


@each_file(
    ("empty.onnx", b"", "empty.onnx is empty"),
    ("text.onnx", b"not a model at all", "text.onnx is not an ONNX model"),
    ("ir.onnx", b"builtin.module {}", "name it *.mlir"),
    ("cut.onnx", DIGITS.read_bytes()[:9000], "cut short"),
    ("lfs.onnx", LFS_POINTER, "lfs.onnx is a Git LFS pointer"),
    ("page.onnx", b"\n<!DOCTYPE html>\n<html>", "page.onnx is a web page"),
    ("cycle.onnx", onnx_bytes(lambda g, x: g.Relu(g.Add(x, "Relu1_0"))), "has a cycle"),
    ("dangling.onnx", onnx_bytes(lambda g, x: g.Add(x, "ghost")), "names 'ghost'"),
    ("long.onnx", onnx_bytes(lambda g, x: g.Add(x, "o" * 99999)), "oo...oo"),
    ("name.onnx", onnx_bytes(lambda g, x: g.Relu(x)).replace(b"age", b"\xe2ge"), "not UTF-8"),
    ("branches.onnx", absurdly_nested_branches(), "nested too deeply"),
    ("recursive.onnx", recursive_function(), "'Again' calls itself"),
    ("empty.mlir", b"", "empty.mlir is empty"),
    ("lfs.mlir", LFS_POINTER, "Git LFS"),
    ("binary.mlir", b"\xff\x00\x80", "not UTF-8"),
    ("typo.mlir", b"\n%0 = qnn.quantise", "typo.mlir:2:"),
    ("huge.mlir", b'%0 = arith.constant dense<"0x' + b"AB" * 99999 + b'"> oops', "huge.mlir:1:"),
    ("quote.mlir", b'builtin.module attributes {a = "' + b"a" * 200 + b"\n}", "string has no end"),
    ("regions.mlir", b"builtin.module {" * 5000 + b"}" * 5000, "nested too deeply"),
    ("lists.mlir", b"#a = " + b"[" * 5000 + b"]" * 5000, "nested too deeply"),
    ("lanes.mlir", b"%0 = arith.constant dense<1> : vector<999999xi8>", "a vector has from 1"),
    ("bits.mlir", b"%0 = arith.constant 1 : i99999999999", "an integer has from 1"),
    (
        "aliases.mlir",
        "".join(["#a0 = 1\n", *(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60))]).encode(),
        "aliases are nested too deeply",
    ),
)
def test_model_file(name, contents, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(contents)
    np.savez("in.npz", image=IMAGE)
    for command, arguments, outputs in [
        (qnnc_command, f"run {name} --inputs in.npz --outputs out.npz", "out.npz"),
        (qnnc_command, f"compile {name} -o out.qnnc", "out.qnnc"),
        (qnnc_command, f"compile {name} -o out.o", "out.o out.h"),
        (qnnc_command, f"bench {name}", ""),
        (qnnc_command, f"bench {name} --profile", ""),
        (qnnc_command, f"tune {name} -o out.jsonl", "out.jsonl"),
        (qnnc_command, f"inspect {name}", ""),
        (qnnc_command, f"verify {name} --target host", ""),
        (qopt_command, f"{name} -o out.mlir", "out.mlir"),
        *[
            (qnnc_command, f"quantize {name} --data in.npz -o out.onnx", "out.onnx"),
            (
                qnnc_command,
                f"verify {name} --against {name} --data in.npz --report o.html",
                "o.html",
            ),
        ]
        * name.endswith(".onnx"),
    ]:
        kept = list(map(Path, outputs.split()))
        assert cause in complaint(command, *arguments.split(), outputs=kept), arguments
    with pytest.raises(qnnc.ModelError):
        qnnc.compile(name)


def with_header(old, new):
    """With a checksum that matches."""
    sections = SAVED[44:].replace(old, new, 1)
    return SAVED[:12] + hashlib.sha256(sections).digest() + sections


@each_file(
    ("empty.qnnc", b"", "is empty"),
    ("lfs.qnnc", LFS_POINTER, "Git LFS"),
    ("other.qnnc", DIGITS.read_bytes(), "is not a .qnnc file"),
    ("stub.qnnc", SAVED[:5], "cut short"),
    ("cut.qnnc", SAVED[:-1], "is damaged: it has"),
    ("flipped.qnnc", SAVED[:-9] + bytes([SAVED[-9] ^ 1]) + SAVED[-8:], "checksum"),
    ("sizes.qnnc", SAVED[:44] + b"\xff" * 24 + SAVED[68:], "is damaged: it has"),
    ("newer.qnnc", SAVED[:8] + b"\x03" + SAVED[9:], "newer format version 3"),
    ("older.qnnc", SAVED[:8] + b"\x00" + SAVED[9:], "no format version 0"),
    ("field.qnnc", with_header(b'"triple"', b'"tripel"'), "header that this qnnc cannot read"),
    ("dtype.qnnc", with_header(b"float32", b"float99"), "header that this qnnc cannot read"),
)
def test_compiled_file(name, contents, cause, tmp_path):
    path, inputs, outputs = tmp_path / name, tmp_path / "in.npy", tmp_path / "out.npz"
    path.write_bytes(contents)
    np.save(inputs, IMAGE)
    run = "run", path, "--inputs", inputs, "--outputs", outputs
    for arguments in (run, ("bench", path), ("inspect", path)):
        assert cause in complaint(qnnc_command, *arguments, outputs=[outputs])
    with pytest.raises(qnnc.ModelError, match=name):
        qnnc.load(path)


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


NPY, NPZ = saved(np.save, IMAGE), saved(np.savez, image=IMAGE)


@each_file(
    ("empty.npz", b"", "is empty"),
    ("lfs.npz", LFS_POINTER, "Git LFS"),
    ("table.npz", b"1,2,3\n", "is not an .npz archive"),
    ("cut.npz", NPZ[:-30], "cut short"),
    ("cut.npy", NPY[:-1], "cut short"),
    ("flipped.npz", NPZ.replace(bytes(200), b"\1" + bytes(199), 1), "CRC"),
    ("text.npz", zipped(image=b"this is no array"), "cannot read 'image' in"),
    ("vast.npy", NPY.replace(b"(1, 1, 8, 8), }      ", b"(99999, 9999999), }  "), "cut short"),
    ("header.npy", NPY.replace(b"(1, 1, 8, 8)", b"(1, 1, 8, 8("), "cannot read"),
    ("objects.npz", saved(np.savez, image=np.array([{}])), "Python objects"),
    ("strings.npy", saved(np.save, np.full(IMAGE.shape, "a")), "must have dtype float32"),
)
def test_file_of_arrays(name, contents, cause, tmp_path):
    path, outputs = tmp_path / name, tmp_path / "out.npz"
    path.write_bytes(contents)
    run = "run", DIGITS, "--target", "reference", "--inputs", path, "--outputs", outputs
    assert cause in complaint(qnnc_command, *run, outputs=[outputs])


@pytest.fixture
def external(tmp_path):
    """Writes `model/net.onnx`, which adds two floats from the location that it is given."""
    folder = tmp_path / "model"
    (folder / "inner").mkdir(parents=True)
    for path in (tmp_path / "secret", folder / "inner" / "poids réels"):
        path.write_bytes(np.float32([3, 4]).tobytes())
    (folder / "short").write_bytes(b"\0")
    (folder / "pointer").write_bytes(LFS_POINTER)
    (folder / "near").symlink_to("inner/poids réels")
    (folder / "far").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to(tmp_path)

    def write(**entries):
        g = Graph()
        tensor = TensorProto(name="w", dims=[2], data_type=1, data_location=TensorProto.EXTERNAL)
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=value.format(tmp_path))
        g.constants.append(tensor)
        model = g.model(g.Add(g.input("x", (2,), "float32"), "w"))
        (folder / "net.onnx").write_bytes(model.SerializeToString())
        return folder / "net.onnx"

    return write


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "'absent' is missing"),
        ({}, "is missing"),
        ({"location": "inner"}, "is missing"),
        ({"location": "short"}, "cut short"),
        ({"location": "short", "length": "8"}, "short is cut short: it has 1 bytes, not 8"),
        ({"location": "near", "offset": "9" * 20}, "cut short"),
        ({"location": "near", "offset": "-4"}, "offset"),
        ({"location": "near", "length": "all"}, "'all'"),
        ({"location": "pointer"}, "pointer is a Git LFS pointer"),
        ({"location": "../secret"}, "outside the model's folder"),
        ({"location": "inner/../../secret"}, "outside the model's folder"),
        ({"location": "{}/secret"}, "outside the model's folder"),
        ({"location": "far"}, "outside the model's folder"),
        ({"location": "up/secret"}, "outside the model's folder"),
    ],
)
def test_external_data_is_refused(entries, cause, external):
    assert cause in compile_complaint(external(**entries))


def test_external_data_may_be_behind_links_that_stay_with_the_model(external, tmp_path):
    def result(path):
        return qnnc.compile(path, "reference").run({"x": np.float32([1, 1])})[0].tolist()

    assert result(external(location="inner/poids réels")) == [4, 5]
    path = external(location="near")
    assert result(path) == [4, 5]
    (snapshot := tmp_path / "snapshot").mkdir()  # as a download cache keeps them
    (snapshot / "net.onnx").symlink_to(path)
    (snapshot / "near").symlink_to(path.with_name("near"))
    assert result(snapshot / "net.onnx") == [4, 5]
