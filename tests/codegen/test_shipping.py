"""Shared libraries and objects for C."""

import ctypes
import re
import sys

import numpy as np
import pytest
from c_libraries import (
    INVALID_ARGUMENT,
    INVALID_SIZES,
    OK,
    OUT_OF_MEMORY,
    WEIGHTS,
    X,
    assert_driver_gave,
    build,
    described,
    execute,
    export_driver,
    launcher,
    open_library,
    pointers,
    product,
    program,
    within_memory,
)
from deployed import detector, detector_inputs
from runnable import require_emulation
from steered_graphs import GRAPHS
from support import DATA, DIGITS, ROOT, Graph, assert_same_bits, random_array, slow

import qnnc
from qnnc.codegen.emulation import harness
from qnnc.codegen.library.interface import prefix_for
from qnnc.codegen.machine_code import plain_object
from qnnc.codegen.targets import TARGETS, find_target
from qnnc.runtime.emulation.qemu import Guest
from qnnc.tools import cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds Linux programs")

EXAMPLE = ROOT / "examples" / "c"
MAX_LENGTH = 40


@pytest.mark.parametrize("target", ["host", "arm-neon"])
def test_c_example(target, tmp_path):
    command = launcher(target)
    program("cc")
    library = tmp_path / "digits.so"
    assert cli.main(["compile", str(DIGITS), "-o", str(library), "--target", target]) == 0
    executable = build(tmp_path, target, EXAMPLE / "classify.c", library)
    logits, verdict = (
        execute([*command, executable], (EXAMPLE / "digit.txt").read_bytes())
        .stdout.decode()
        .splitlines()
    )
    image = np.loadtxt(EXAMPLE / "digit.txt", np.float32)[None, None] / 16
    expected = qnnc.compile(DIGITS, "reference").run({"image": image})
    assert_same_bits([np.float32([logits.split()[1:]])], expected)
    assert verdict == "digit: 2"


def positions_model():
    """A product plus a slice of a table, which limits the length as a transformer's does."""
    g = Graph()
    x = g.input("x", ("batch", "length", 12), "uint8")
    table = random_array(np.random.default_rng(2), (MAX_LENGTH, 7), "int16").astype(np.int32)
    rows = g.Slice(table, [0], g.Shape(x, start=1, end=2), [0])
    sums = g.Add(g.MatMulInteger(x, WEIGHTS), rows)
    return g.model(sums, g.Slice(g.Reshape(sums, [-1]), [0], [2**62], [0], [2]))


@pytest.mark.parametrize("target", ["host", "arm-neon"])
def test_sizes_are_arguments(target, tmp_path):
    command = [*launcher(target), export_driver(tmp_path, positions_model(), target)]
    assert f"// needs length <= {MAX_LENGTH}" in (tmp_path / "net.h").read_text()
    reference = qnnc.compile(positions_model(), "reference")
    good = [(1, 1), (3, 5), (50, MAX_LENGTH), (2, 3)]  # the arena grows, and is then reused
    bad = [(1, MAX_LENGTH + 1), (0, 1), (1, -1), (2**31, 1), (2**63 - 1, 2**63 - 1)]
    inputs = [random_array(np.random.default_rng(3), (*sizes, 12), "uint8") for sizes in good]
    expected = [reference.run({"x": x}) for x in inputs]

    arguments = [f"{batch},{length}" for batch, length in bad + good]
    result = execute(command + arguments, b"".join(map(bytes, inputs)))
    assert_driver_gave(result, expected, refusals=len(bad))


def test_an_image_takes_any_size_that_its_skip_connection_allows(tmp_path):
    g = Graph()
    x = g.input("x", (1, 2, "height", "width"), "uint8")
    small = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_LOWER")
    model = g.model(g.Concat(x, g.Resize(small, None, np.float32([1, 1, 2, 2])), axis=1))
    good, bad = [(2, 2), (30, 8), (4, 6)], [(3, 2), (2, 1), (2**16, 2**16)]
    inputs = [random_array(np.random.default_rng(3), (1, 2, *sizes), "uint8") for sizes in good]
    command = [export_driver(tmp_path, model, "host"), *(f"{h},{w}" for h, w in bad + good)]
    result = execute(command, b"".join(map(bytes, inputs)))
    expected = [qnnc.compile(model, "reference").run({"x": x}) for x in inputs]
    assert_driver_gave(result, expected, refusals=len(bad))


@pytest.mark.parametrize("target", ["host", "arm-neon"])
def test_outputs_whose_size_the_data_decides(target, tmp_path):
    command = [*launcher(target), export_driver(tmp_path, detector(), target)]
    assert "int64[3, <= 6]" in (tmp_path / "net.h").read_text()
    feeds = detector_inputs()
    expected = list(map(qnnc.compile(detector(), "reference").run, feeds))
    assert [len(outputs[0]) for outputs in expected] == [0, 3, 6]

    data = b"".join(bytes(array) for feed in feeds for array in feed.values())
    assert_driver_gave(execute([*command, *[""] * len(feeds)], data), expected)


def test_sizes_that_overflow_are_refused(tmp_path):
    g = Graph()
    x = g.input("x", ("a", "b", 12), "uint8")
    wide = g.MatMulInteger(x, np.tile(WEIGHTS, 16))
    model = g.model(g.ReduceMax(wide, [2], keepdims=0))
    net, context = open_library(model, tmp_path / "net.so"), ctypes.c_void_p()
    assert [net.net_size_name(index) for index in range(-1, 3)] == [None, b"a", b"b", None]
    assert described(net.net_input(0)) == ("x", b"uint8", [-1, -1, 12], 1)
    assert net.net_create(1, ctypes.byref(context)) == OK

    y = np.zeros(len(X), np.int32)
    buffers = pointers(X.ctypes.data), pointers(y.ctypes.data)

    def run(*sizes):
        return net.net_run(context, (ctypes.c_int64 * 2)(*sizes), *buffers)

    assert net.net_run(context, None, *buffers) == INVALID_ARGUMENT
    assert run(2**31 - 1, 2**31 - 1) == INVALID_SIZES
    assert run(2**30, 2**30) == INVALID_SIZES  # the count of sums wraps to 0 in 64 bits
    assert run(1, len(X)) == OK
    assert_same_bits([y], [(X.astype(np.int32) @ WEIGHTS).max(axis=1)])
    net.net_destroy(context)


def test_context_survives_running_out_of_memory(tmp_path):
    g = Graph()
    table = g.MatMulInteger(g.input("x", ("n", 1), "uint8"), g.input("y", (1, "n"), "uint8"))
    executable = export_driver(tmp_path, g.model(g.ReduceMax(table, [1], keepdims=0)), "host")
    in_one_gigabyte = [*within_memory(1000), executable]
    small = bytes([1, 2, 3, 4])
    result = execute([*in_one_gigabyte, "2", "40000", "2"], small + bytes(80_000) + small)
    assert result.stderr.decode().splitlines() == ["0 2", str(OUT_OF_MEMORY), "0 2"]
    assert result.stdout == bytes(np.int32([4, 8, 4, 8]))


def test_size_that_cannot_stay_symbolic_must_be_fixed(tmp_path):
    g = Graph()
    model = g.model(
        g.Resize(
            g.input("x", (1, 1, "height", 4), "float32"),
            None,
            None,
            [1, 1, 3, 3],
            mode="linear",
            antialias=1,
        )
    )
    with pytest.raises(qnnc.UnsupportedError, match=r"'height'.*shapes= or --shape"):
        qnnc.export(model, tmp_path / "net.o")
    header = qnnc.export(model, tmp_path / "net.o", shapes={"x": (1, 1, 5, 4)})
    assert '"x", float32[1, 1, 5, 4]' in header.read_text()


def test_descriptions_and_error_codes(tmp_path):
    net, context = open_library(product(), tmp_path / "net.so"), ctypes.c_void_p(1)
    assert described(net.net_input(0)) == ("x", b"uint8", [2, 12], 1)
    assert described(net.net_output(0))[1:] == (b"int32", [2, 7], 4)
    assert net.net_output(0).contents.variable_axis == -1
    assert not any([net.net_input(1), net.net_input(-1), net.net_output(1), net.net_size_name(0)])
    assert len({net.net_status_message(status) for status in range(11)}) == 11
    assert net.net_status_message(-1) == net.net_status_message(10) == b"unknown status"

    for threads in (0, -1, 1025):
        assert net.net_create(threads, ctypes.byref(context)) == INVALID_ARGUMENT
        assert context.value is None
    assert net.net_create(1, None) == INVALID_ARGUMENT
    assert net.net_output_shape(None, 1, (ctypes.c_int64 * 2)()) == INVALID_ARGUMENT
    assert net.net_output_shape(None, 0, None) == INVALID_ARGUMENT

    assert net.net_create(2, ctypes.byref(context)) == OK
    y = np.zeros((2, 7), np.int32)
    inputs, outputs = pointers(X.ctypes.data), pointers(y.ctypes.data)
    for arguments in [
        (None, None, inputs, outputs),
        (context, None, None, outputs),
        (context, None, pointers(None), outputs),
        (context, None, inputs, pointers(y.ctypes.data + 1)),
    ]:
        assert net.net_run(*arguments) == INVALID_ARGUMENT
    assert not y.any()
    assert net.net_result_shape(context, 0, (ctypes.c_int64 * 2)()) == INVALID_ARGUMENT
    assert net.net_run(context, None, inputs, outputs) == OK
    assert_same_bits([y], [X.astype(np.int32) @ WEIGHTS])
    net.net_destroy(context)
    net.net_destroy(None)


@pytest.mark.parametrize("suffix", [".o", ".so"])
def test_two_models_link_into_one_program(suffix, tmp_path):
    program("cc")
    files = [tmp_path / f"one{suffix}", tmp_path / f"2nd model{suffix}"]
    qnnc.export(product((1, 2), np.int8([[1], [10]])), files[0])
    qnnc.export(product((1, 2), np.int8([[-1], [100]])), files[1], "generic", prefix="qnnc")
    (tmp_path / "main.c").write_text(r"""
        #include <stdio.h>
        #include "one.h"
        #include "2nd model.h"
        int main(void) {
          uint8_t x[] = {2, 3};
          int32_t y[2];
          const void *inputs[] = {x};
          void *outputs[] = {y, y + 1};
          one_context *first;
          qnnc_context *second;
          if (one_create(2, &first) || qnnc_create(2, &second)) return 1;
          if (one_run(first, 0, inputs, outputs)) return 1;
          if (qnnc_run(second, 0, inputs, outputs + 1)) return 1;
          printf("%d %d", y[0], y[1]);
          one_destroy(first);
          qnnc_destroy(second);
        }
    """)
    assert execute([build(tmp_path, "host", tmp_path / "main.c", *files)]).stdout == b"32 298"


def steered():
    return GRAPHS["rows_until_done"]()[0]


@pytest.mark.parametrize("model", [product, slow(steered)])
@pytest.mark.parametrize("target", TARGETS)
def test_object_needs_no_linker_and_imports_only_libc(target, model, tmp_path, monkeypatch):
    nm = program("nm")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        header = qnnc.export(model(), tmp_path / "net.o", target).read_text()
    listing = execute([nm, "--extern-only", tmp_path / "net.o"]).stdout.decode()
    assert set(re.findall(r" [^UW ] (\S+)", listing)) == set(re.findall(r"(net_\w+)\(", header))
    libc = r"pthread_\w+|sched_yield|getpid|getauxval|[cm]alloc|free|mem\w+"
    assert [name for name in re.findall(r" U (\S+)", listing) if not re.fullmatch(libc, name)] == []


def test_hexagon_object_runs(tmp_path):
    """Called from IR, because Debian has no C library for Hexagon."""
    require_emulation("hexagon-hvx")
    target = find_target("hexagon-hvx")
    qnnc.export(product(("rows", 12)), tmp_path / "net.o", target.name)
    main = """
    declare i32 @read(i32, ptr, i32)
    declare i32 @write(i32, ptr, i32)
    declare i32 @net_create(i32, ptr)
    declare i32 @net_run(ptr, ptr, ptr, ptr)
    @x = global [24 x i8] zeroinitializer
    @y = global [14 x i32] zeroinitializer
    @inputs = global ptr @x
    @outputs = global ptr @y
    @sizes = global i64 2
    define i32 @main() {
      %slot = alloca ptr
      call i32 @read(i32 0, ptr @x, i32 24)
      call i32 @net_create(i32 4, ptr %slot)
      %context = load ptr, ptr %slot
      %status = call i32 @net_run(ptr %context, ptr @sizes, ptr @inputs, ptr @outputs)
      call i32 @write(i32 1, ptr @y, i32 56)
      ret i32 %status
    }"""
    guest = Guest(target.name, target.triple)
    libc = harness(target)[1:]
    linked = guest.link(plain_object([main], target), (tmp_path / "net.o").read_bytes(), *libc)
    assert guest.run(linked, bytes(X)) == bytes(X.astype(np.int32) @ WEIGHTS)


def test_names_stay_text(tmp_path):
    names = ['"; */\n#error in\\', "out ??/", "größe\r${prefix} %size_t @api.run\n#error size"]
    g = Graph()
    x = g.input(names[0], (names[2], 12), "uint8")
    model = g.model(g.MatMulInteger(x, WEIGHTS, name=names[0]))
    model.graph.node[0].output[0] = model.graph.output[0].name = names[1]
    net = open_library(model, tmp_path / "net.so")
    assert [described(each(0))[0] for each in (net.net_input, net.net_output)] == names[:2]
    assert net.net_size_name(0).decode() == names[2]

    assert (tmp_path / "net.h").read_bytes().isascii()
    executable = build(tmp_path, "host", DATA / "library_driver.c", tmp_path / "net.so")
    assert execute([executable, "2"], bytes(X)).stdout == bytes(X.astype(np.int32) @ WEIGHTS)


@pytest.mark.parametrize(
    ("stem", "prefix"),
    [("net", "net"), ("resnet-18.qdq", "resnet_18_qdq"), ("3d", "model_3d"), ("é", "model")],
)
def test_default_prefix(stem, prefix):
    assert prefix_for(stem) == prefix


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "net.a"], r"\*\.qnnc or one of \*\.so, .*\*\.o"),
        (["-o", "net.dll"], r"a name for Windows, and the target is for Linux.* \S+-windows"),
        (["-o", "net.so", "--target", "x86-avx2-windows"], r"name it \*\.dll"),
        (["-o", "net.dll", "--target", "x86-avx2"], "writing a .dll needs a linker.*lld-22"),
        (["-o", "net.o", "--target", "hexagon-hvx-macos"], "hexagon-hvx for Linux only"),
        (["-o", "net.o", "--target", "x86-avx2-win"], "may end in -linux, -macos, -windows"),
        (["-o", "net.o", "--prefix", "a b"], "a prefix is a letter followed by"),
        (["-o", "net.o", "--prefix", "pthread"], "already has a pthread_create"),
        (["-o", "net.qnnc", "--prefix", "net"], "a .qnnc file has none"),
        (["-o", "net.o", "--target", "reference"], "generates no code"),
        (["-o", "net.so", "--target", "hexagon-hvx"], "needs a linker.*lld-22"),
        (["-o", "net.so"], "needs a linker.* gcc"),
        (["-o", "missing/net.o"], "cannot write missing/net.o: there is no folder missing"),
        (["-o", "folder.o"], "cannot write folder.o"),
    ],
)
def test_mistake_is_named_and_changes_no_file(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    (tmp_path / "m.onnx").write_bytes(product().SerializeToString())
    (tmp_path / "folder.o").mkdir()
    old = ["net.so", "net.o", "net.h", "folder.h"]
    for name in old:
        (tmp_path / name).write_text("precious")

    assert cli.main(["compile", "m.onnx", *options]) == 1
    assert re.search(message, capsys.readouterr().err)
    assert {path.name for path in tmp_path.iterdir()} == {*old, "m.onnx", "folder.o"}
    assert {(tmp_path / name).read_text() for name in old} == {"precious"}
