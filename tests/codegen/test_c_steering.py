"""C libraries of models that branch, loop or decide sizes."""

import ctypes
import sys
from math import prod

import numpy as np
import pytest
from c_libraries import (
    CHECK_FAILED,
    INDEX_OUT_OF_RANGE,
    INVALID_ARGUMENT,
    OK,
    OUT_OF_MEMORY,
    TOO_LARGE,
    assert_driver_gave,
    build,
    execute,
    export_driver,
    launcher,
    open_library,
    pointers,
    within_memory,
)
from graph_cases import CASES, assert_expected, graph_and_inputs
from runnable import require_emulation
from steered_graphs import GRAPHS, LOOP, floats, ints
from support import DATA, Graph, assert_same_bits, slow

import qnnc
from qnnc.codegen.emulation import harness
from qnnc.codegen.machine_code import plain_object
from qnnc.codegen.targets import find_target
from qnnc.runtime.emulation.qemu import Guest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds Linux programs")

QUICK = [("rows_until_done", "arm-neon"), ("branches_of_other_shapes", "host")]
ALL = [(name, target) for name in GRAPHS for target in ("host", "arm-neon")]


def assert_c_gives_the_bits_of_python(graph, runs, target, folder):
    """Returns the outputs of each run."""
    model = qnnc.compile(graph, compile_at_run=False)
    command = [*launcher(target), export_driver(folder, graph, target)]
    for inputs in runs:
        sizes = model.sizing.resolve([each.shape for each in inputs.values()]).values
        command.append(",".join(map(str, sizes.values())))
    data = b"".join(array.tobytes() for inputs in runs for array in inputs.values())
    assert_driver_gave(execute(command, data), outputs := [*map(model.run, runs)])
    return outputs


@pytest.mark.parametrize(("name", "target"), [n if n in QUICK else slow(*n) for n in ALL])
def test_gives_the_bits_of_python(name, target, tmp_path):
    graph, runs = GRAPHS[name]()
    twice = runs * 2  # the second time with the rooms that it has kept
    assert_c_gives_the_bits_of_python(graph, twice, target, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CASES))
def test_pitfall(name, tmp_path):
    graph, inputs = graph_and_inputs(name)
    assert_expected(name, *assert_c_gives_the_bits_of_python(graph, [inputs], "host", tmp_path))


class Caller:
    """Of a library whose outputs are all held."""

    def __init__(self, graph, folder, state=None):
        self.net, self.context = open_library(graph, folder / "net.so", state), ctypes.c_void_p()
        assert self.net.net_create(1, ctypes.byref(self.context)) == OK

    def run(self, sizes, *inputs, outputs=(None,)):
        arrays = ints(*sizes).ctypes, pointers(*(each.ctypes.data for each in inputs))
        status = self.net.net_run(self.context, *arrays, pointers(*outputs))
        return status, (self.net.net_run_error(self.context) or b"").decode()

    def result(self, index=0):
        tensor, shape = self.net.net_output(index).contents, (ctypes.c_int64 * 8)()
        assert self.net.net_result_shape(self.context, index, shape) == OK
        return read(self.net.net_result_data(self.context, index), tensor, shape)


def read(address, tensor, shape):
    assert address
    data = ctypes.string_at(address, prod(shape[: tensor.rank]) * tensor.element_bytes)
    return np.frombuffer(data, tensor.dtype.decode()).reshape(shape[: tensor.rank])


def repeated_row():
    g = Graph()
    x, row = g.input("x", ("n", 4), "float32"), g.input("row", (1,), "int64")
    shape = g.Concat(g.input("times", (1,), "int64"), ints(4), axis=0)
    return g.model(g.Expand(g.Gather(x, row, name="pick"), shape, name="repeat"))


def test_a_failure_is_explained_and_spoils_nothing(tmp_path):
    caller, x = Caller(repeated_row(), tmp_path), floats(3, 4)
    net, context, model = caller.net, caller.context, qnnc.compile(repeated_row())
    lines = (tmp_path / "net.h").read_text().splitlines()
    (mention,) = [line for line in lines if "expand_0" in line]  # and none among the conditions
    assert mention.endswith("float32[expand_0, 4], which the context holds")
    assert net.net_output(0).contents.is_held and not net.net_input(0).contents.is_held
    assert net.net_output_shape(ints(3).ctypes, 0, (shape := ints(0, 0)).ctypes) == OK
    assert shape.tolist() == [-1, 4]
    assert net.net_run_error(context) is net.net_run_error(None) is None

    for row, times, status in [
        (0, -(2**63), CHECK_FAILED),
        (0, 2**40, CHECK_FAILED),
        (-4, 1, INDEX_OUT_OF_RANGE),
        (0, 2**30, TOO_LARGE),
    ]:
        with pytest.raises(qnnc.InputError) as raised:
            model.run({"x": x, "row": ints(row), "times": ints(times)})
        message = str(raised.value).replace(f"{times:,}", str(times))
        assert caller.run([3], x, ints(row), ints(times)) == (status, message)
        assert bool(net.net_index_error(context)) == (status == INDEX_OUT_OF_RANGE)
        assert net.net_result_data(context, 0) is None
        for times in (0, 100):
            assert caller.run([3], x, ints(2), ints(times)) == (OK, "")
            assert_same_bits([caller.result()], [np.tile(x[2], (times, 1))])

    held = ctypes.cast(net.net_result_data(context, 0), ctypes.POINTER(ctypes.c_float))
    status, message = caller.run([3], np.ctypeslib.as_array(held, (3, 4)), ints(0), ints(1))
    assert status == INVALID_ARGUMENT and "copy that before the next run" in message

    assert caller.run([3], x, ints(0), ints(1)) == (OK, "")
    assert net.net_result_data(context, 1) is net.net_result_data(None, 0) is None
    refusal = INVALID_ARGUMENT, net.net_status_message(INVALID_ARGUMENT).decode()
    assert caller.run([3], x, ints(0), ints(1), outputs=[x.copy().ctypes.data]) == refusal
    net.net_destroy(context)


@pytest.mark.slow
def test_memory_for_a_decided_size(tmp_path):
    """In 1 GB, rooms of 540 MB cannot be rounded up, and those of 2 GB cannot be had."""
    g = Graph()
    x, shape = g.input("x", (1,), "uint8"), g.input("shape", (2,), "int64")
    graph = g.model(g.ReduceMax(g.CumSum(g.Expand(x, shape), np.int64(1)), keepdims=0))
    shapes = [(2, 3), (16_000, 16_000), (2, 3), (8_193, 8_193), (2, 3)]
    command = [*within_memory(1000), export_driver(tmp_path, graph, "host"), *[""] * len(shapes)]
    result = execute(command, b"".join(b"\1" + bytes(ints(*each)) for each in shapes))
    statuses = [int(line) for line in result.stderr.splitlines()]
    assert statuses == [OK, OUT_OF_MEMORY, OK, OK, OK]
    assert result.stdout == bytes([3, 3, 255, 3])


@pytest.mark.slow
def test_a_loop_that_collects_for_ever_runs_out_of_memory(tmp_path):
    """Once its room cannot double, it must not start again for each further step."""
    graph, _ = GRAPHS["rows_until_done"]()
    zeros, x = np.zeros((64, 4), np.float32), floats(64, 4)
    command = [*within_memory(300), export_driver(tmp_path, graph, "host"), "64", "64"]
    result = execute(command, bytes(zeros) + bytes(x))
    assert [int(line.split()[0]) for line in result.stderr.splitlines()] == [OUT_OF_MEMORY, OK]
    assert result.stdout == b"".join(map(bytes, qnnc.compile(graph).run(x)))


def endless():
    """It doubles a number until that reaches 100."""

    def step(g, i, goes_on, value):
        doubled = g.Add(value, value)
        return g.Less(doubled, np.float32(100)), doubled

    g = Graph()
    x = g.input("x", (), "float32")
    return g.model(g.Loop(None, np.True_, x, body=g.subgraph(step, *LOOP, "float32")))


@pytest.mark.parametrize("target", ["host", slow("arm-neon")])
def test_a_signal_handler_stops_a_loop(target, tmp_path):
    command, library = launcher(target), tmp_path / "net.o"
    qnnc.export(endless(), library, target)
    result = execute([*command, build(tmp_path, target, DATA / "stopping_driver.c", library)])
    assert result.returncode == 0, result.stderr


def test_a_state_may_have_a_decided_size(tmp_path):
    g = Graph()
    x, seen = g.input("x", (3,), "int64"), g.input("seen", ("count",), "int64")
    both = g.Concat(seen, g.Gather(ints(*range(-5, 5)), x), axis=0)
    positive = g.Compress(both, g.Greater(both, np.int64(0)))
    graph, state = g.model(positive, g.ReduceSum(positive)), {"seen": positive}
    caller, stream = Caller(graph, tmp_path, state), ctypes.c_void_p()
    net, expected = caller.net, qnnc.compile(graph, "reference").stream(state)
    net.net_stream_state.restype = ctypes.c_void_p
    assert net.net_stream_new(ctypes.byref(stream)) == OK

    def step(x):
        tables = pointers(x.ctypes.data, None), pointers(total.ctypes.data, total.ctypes.data)
        return net.net_stream_step(stream, caller.context, ints(-1).ctypes, *tables)

    total, shape = ints(0), (ctypes.c_int64 * 1)()
    for x in [ints(0, 1, 2), *np.random.default_rng(0).integers(0, 10, (30, 3))]:
        assert step(x) == OK
        assert_same_bits([total], expected.run(x))
        assert step(ints(9, 9, 10)) == INDEX_OUT_OF_RANGE
        held = read(net.net_stream_state(stream, 1, shape), net.net_input(1).contents, shape)
        assert_same_bits([held], [expected.state["seen"]])
    assert len(held) > 16
    net.net_stream_free(stream)
    net.net_destroy(caller.context)


@pytest.mark.slow
def test_hexagon_holds_a_result_and_explains_a_failure(tmp_path):
    """Called from IR, because Debian has no C library for Hexagon."""
    require_emulation("hexagon-hvx")
    target = find_target("hexagon-hvx")
    qnnc.export(repeated_row(), tmp_path / "net.o", target.name)
    message = b"node 'pick': index -12345678901 is out of range; it must be from -1 to 0\0"
    main = f"""
    declare i32 @write(i32, ptr, i32)
    declare i32 @net_create(i32, ptr)
    declare i32 @net_run(ptr, ptr, ptr, ptr)
    declare ptr @net_result_data(ptr, i32)
    declare ptr @net_run_error(ptr)
    @x = global [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0]
    @row = global i64 0
    @times = global i64 70
    @inputs = global [3 x ptr] [ptr @x, ptr @row, ptr @times]
    @outputs = global ptr null
    @sizes = global i64 1
    define i32 @main() {{
      %slot = alloca ptr
      call i32 @net_create(i32 1, ptr %slot)
      %context = load ptr, ptr %slot
      %status = call i32 @net_run(ptr %context, ptr @sizes, ptr @inputs, ptr @outputs)
      %result = call ptr @net_result_data(ptr %context, i32 0)
      call i32 @write(i32 1, ptr %result, i32 {70 * 16})
      store i64 -12345678901, ptr @row
      call i32 @net_run(ptr %context, ptr @sizes, ptr @inputs, ptr @outputs)
      %message = call ptr @net_run_error(ptr %context)
      call i32 @write(i32 1, ptr %message, i32 {len(message)})
      ret i32 %status
    }}"""
    guest, library = Guest(target.name, target.triple), (tmp_path / "net.o").read_bytes()
    linked = guest.link(plain_object([main], target), library, *harness(target)[1:])
    assert guest.run(linked) == bytes(np.float32([1, 2, 3, 4] * 70)) + message
