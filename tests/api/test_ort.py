"""`qnnc.ort` answers as ONNX Runtime does. Most tests run one program on both."""

import logging
import sys
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from fresh_python import run_python
from onnx import TensorProto, helper
from support import Graph, assert_same_bits

import qnnc
import qnnc.ort as ort
from qnnc.ort.transformers.io_binding_helper import TypeHelper

X, Y = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[7, 8, 9], [1, 2, 3]])
FEEDS = {"x": X, "y": Y}


def negating(x=("batch", 3), y=("batch", 3)):
    g = Graph()
    for name, shape in (("x", x), ("y", y)):
        g.input(name, shape, "float32")
        g.nodes.append(helper.make_node("Neg", [name], [f"minus_{name}"]))
    model = g.model("minus_x", "minus_y")
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return model


@pytest.fixture(scope="module")
def sessions():
    model = negating()
    model.producer_name, model.doc_string, model.graph.doc_string = "me", "model", "graph"
    helper.set_model_props(model, {"character": "a\né"})
    return [each.InferenceSession(model.SerializeToString()) for each in (ort, onnxruntime)]


def assert_alike(model, *feeds):
    ours, theirs = (each.InferenceSession(model.SerializeToString()) for each in (ort, onnxruntime))
    for each in feeds:
        assert_same_bits(ours.run(None, each), theirs.run(None, each))
    return ours, theirs


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_descriptions(sessions):
    ours, theirs = sessions
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()
    for name in public(theirs.get_modelmeta()):
        assert getattr(ours.get_modelmeta(), name) == getattr(theirs.get_modelmeta(), name), name


def test_the_private_attributes_that_libraries_read(sessions):
    ours, theirs = sessions
    for name in ("_model_path", "_model_bytes", "_providers", "_provider_options"):
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in ("_inputs_meta", "_outputs_meta"):
        assert described(getattr(ours, name)) == described(getattr(theirs, name)), name
    assert ours._model_meta.custom_metadata_map == theirs._model_meta.custom_metadata_map


def test_every_exception_can_be_imported():
    ours, theirs = (each.capi.onnxruntime_pybind11_state for each in (ort, onnxruntime))
    kinds = [each for each in vars(theirs).values() if isinstance(each, type)]
    names = [each.__name__ for each in kinds if issubclass(each, Exception)]
    assert names
    for name in names:
        assert issubclass(getattr(ours, name), qnnc.QnncError)


def test_optimums_type_helper(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(float64="torch's double"))
    assert TypeHelper.ort_type_to_numpy_type("tensor(float)") is np.float32
    assert TypeHelper.ort_type_to_torch_type("tensor(double)") == "torch's double"
    with pytest.raises(ValueError, match="string"):
        TypeHelper.ort_type_to_numpy_type("tensor(string)")


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_every_field_and_its_default(kind):
    ours, theirs = getattr(ort, kind)(), getattr(onnxruntime, kind)()
    for name in public(theirs):
        if not callable(default := getattr(theirs, name)):
            assert getattr(ours, name) == getattr(default, "value", default), name
    with pytest.raises(AttributeError):
        ours.intra_op_threads = 1


@pytest.mark.parametrize(
    "kind",
    ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtAllocatorType", "OrtMemType"],
)
def test_enums(kind):
    members = getattr(onnxruntime, kind).__members__
    assert getattr(ort, kind).__members__ == {name: int(each) for name, each in members.items()}


@pytest.mark.parametrize("names", [None, [], ["minus_y"], ["minus_y", "minus_x"]])
def test_a_choice_of_outputs(sessions, names):
    feeds = {"x": X.tolist(), "y": Y, "speaker": None}
    assert_same_bits(*(each.run(names, feeds) for each in sessions))


@pytest.mark.parametrize(
    ("names", "feeds", "culprit"),
    [
        (["other"], FEEDS, "other"),
        (None, FEEDS | {"other": X}, "other"),
        (None, FEEDS | {"y": Y.T}, "y"),
        (None, FEEDS | {"y": Y[0]}, "y"),
    ],
)
def test_handlers_catch_the_same_mistakes(sessions, names, feeds, culprit):
    for module, session in zip((ort, onnxruntime), sessions, strict=True):
        with pytest.raises(module.capi.onnxruntime_pybind11_state.InvalidArgument, match=culprit):
            session.run(names, feeds)
        with pytest.raises(ValueError, match=r"\['y'\]"):
            session.run(None, {"x": X})


@pytest.mark.parametrize("module", [ort, onnxruntime])
def test_handlers_catch_the_same_bad_models(module, tmp_path):
    errors = module.capi.onnxruntime_pybind11_state
    with pytest.raises(errors.NoSuchFile):
        module.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        module.InferenceSession(negating().SerializeToString()[:-9])
    with pytest.raises(TypeError):
        module.InferenceSession(negating())


def test_sizes_of_one_name_may_differ(sessions):
    assert_same_bits(*(each.run(None, {"x": X, "y": Y[:1]}) for each in sessions))


def test_a_scalar_and_an_input_without_a_shape_take_any_rank():
    feeds = {"x": X, "y": Y[0, 0, ...]}, {"x": X[0], "y": Y[0, :1]}
    ours, theirs = assert_alike(negating(None, ()), *feeds)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())


def test_an_initializer_that_is_an_input_may_be_replaced():
    model = negating(y=Y.shape)
    model.graph.initializer.append(onnx.numpy_helper.from_array(2 * Y, "y"))
    ours, theirs = assert_alike(model, {"x": X}, FEEDS, {"x": X})
    for method in ("get_inputs", "get_overridable_initializers"):
        assert described(getattr(ours, method)()) == described(getattr(theirs, method)())


@pytest.mark.slow
def test_an_unused_cache_may_have_a_batch_of_0():
    g = Graph()
    x, past = g.input("x", ("batch", 3), "float32"), g.input("past", ("batch", "n"), "float32")
    longer = g.subgraph(lambda g: [g.Concat(past, x, axis=1)])
    fresh = g.subgraph(lambda g: [g.Neg(x)])
    model = g.model(g.If(g.input("has_past", (), "bool"), then_branch=longer, else_branch=fresh))
    first = {"x": X, "past": np.zeros((0, 0), np.float32), "has_past": np.array(False)}
    assert_alike(model, first, {"x": X, "past": Y, "has_past": np.array(True)})


@pytest.mark.parametrize("module", [ort, onnxruntime])
def test_bindings(module, sessions):
    session, filled = sessions[module is onnxruntime], np.zeros_like(Y)
    binding, value = session.io_binding(), module.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", value)
    binding.bind_input("y", "cpu", 0, np.float32, Y.shape, Y.ctypes.data)
    binding.bind_output("minus_y", "cpu", 0, TensorProto.FLOAT, Y.shape, filled.ctypes.data)
    binding.bind_output("minus_x")
    value.update_inplace(3 * X)
    session.run_with_iobinding(binding)
    assert_same_bits([filled, *binding.copy_outputs_to_cpu()], [-Y, -Y, -3 * X])
    result = binding.get_outputs()[1]
    facts = result.shape(), result.data_type(), result.element_type(), result.device_name()
    assert facts == ([2, 3], "tensor(float)", TensorProto.FLOAT, "cpu")
    (again,) = session.run_with_ort_values(["minus_x"], {"x": result, "y": value})
    assert_same_bits([again.numpy()], [3 * X])


@pytest.mark.parametrize("module", [ort, onnxruntime])
def test_a_value_shares_its_memory_through_dlpack(module):
    shared = np.from_dlpack(module.OrtValue.from_dlpack(given := X.copy()))
    given += Y
    assert_same_bits([shared], [X + Y])


def test_a_run_in_the_background_calls_back_even_if_it_fails(sessions):
    calls = SimpleQueue()
    sessions[0].run_async(["minus_y"], FEEDS, lambda *each: calls.put(each), "mine")
    outputs, *rest = calls.get(timeout=60)
    assert_same_bits(outputs, [-Y])
    assert rest == ["mine", ""]
    options = ort.RunOptions()
    options.terminate = True
    sessions[0].run_async(None, FEEDS, lambda *each: calls.put(each), None, options)
    assert "terminate" in calls.get(timeout=60)[2]


def test_options_reach_the_compiler(monkeypatch, tmp_path):
    calls = []

    def compile(source, **options):
        calls.append(options)
        return qnnc.compile(source, "reference", **options)

    monkeypatch.setattr("qnnc.ort.onnx_engine.compile", compile)
    onnx.save(negating(), tmp_path / "net.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_free_dimension_override_by_name("batch", 2)
    session = ort.InferenceSession(tmp_path / "net.onnx", options)
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [[2, 3]] * 4
    with pytest.raises(qnnc.InputError, match="must have shape"):
        session.run(None, {"x": X[:1], "y": Y[:1]})
    assert calls == [{"threads": 3, "rewrites": False}]


def test_sessions_that_share_threads_and_an_allocator(monkeypatch):
    monkeypatch.setattr("qnnc.ort.options._global_threads", 0)
    ort.set_global_thread_pool_sizes(3, 1)
    kinds = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    ort.create_and_register_allocator(ort.OrtMemoryInfo("Cpu", *kinds), ort.OrtArenaCfg({}))
    options = ort.SessionOptions()
    assert options.threads is None
    options.use_per_session_threads = False
    assert options.threads == 3


@pytest.mark.parametrize(
    ("name", "value"), [("enable_profiling", True), ("optimized_model_filepath", "out.onnx")]
)
def test_an_option_that_cannot_be_honoured_is_an_error(name, value):
    setattr(options := ort.SessionOptions(), name, value)
    with pytest.raises(qnnc.QnncError, match=f"cannot honour {name}"):
        ort.InferenceSession(negating().SerializeToString(), options)


def test_other_providers_give_way_to_the_cpu_unless_that_is_forbidden(sessions):
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider; the model runs on the CPU"):
        sessions[0].set_providers(providers)
    (options := ort.SessionOptions()).add_session_config_entry(
        "session.disable_cpu_ep_fallback", "1"
    )
    with pytest.raises(qnnc.TargetError, match="forbid"):
        ort.InferenceSession(negating().SerializeToString(), options, providers)
    with pytest.raises(qnnc.TargetError, match="not 'cuda'"):
        sessions[0].io_binding().bind_output("minus_x", "cuda")


def test_the_severity_sets_the_loggers_level(caplog):
    with caplog.at_level(logging.INFO, "qnnc"):
        ort.set_default_logger_severity(3)
        assert logging.getLogger("qnnc").level == logging.ERROR


def test_a_librarys_imports_find_it_and_a_compiled_model_needs_no_compiler(tmp_path):
    qnnc.compile(negating()).save(tmp_path / "net.qnnc")
    script = """
import importlib.util, sys, qnnc
sys.modules["onnxruntime"] = qnnc.ort

import onnxruntime.capi.onnxruntime_inference_collection
from onnxruntime import InferenceSession
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.transformers.io_binding_helper import TypeHelper

assert importlib.util.find_spec("onnxruntime") and InvalidArgument is qnnc.InputError
assert onnxruntime.capi.onnxruntime_inference_collection.InferenceSession is InferenceSession
session = InferenceSession(sys.argv[1], providers=_pybind_state.get_available_providers())
print(session.get_inputs()[1], *session.run(["minus_y"], {"x": [[1, 2, 3]], "y": [[4, 5, 6]]}))
assert not {"onnx", "xdsl"} & sys.modules.keys()
"""
    expected = "NodeArg(name='y', type='tensor(float)', shape=['batch', 3]) [[-4. -5. -6.]]\n"
    assert run_python(script, tmp_path / "net.qnnc") == expected


def test_a_session_outlives_its_file(tmp_path):
    onnx.save(negating(), path := tmp_path / "model.onnx")
    session = ort.InferenceSession(path)
    path.unlink()
    assert_same_bits(session.run(None, {"x": X, "y": Y[:1]}), [-X, -Y[:1]])


def test_bytes_find_their_external_data_by_an_option(tmp_path):
    g = Graph()
    model = g.model(g.Add(g.input("x", X.shape, "float32"), Y))
    onnx.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(qnnc.QnncError, match="is in an external file"):
        ort.InferenceSession(path.read_bytes())
    options = ort.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(tmp_path)
    )
    assert_same_bits(ort.InferenceSession(path.read_bytes(), options).run(None, {"x": X}), [X + Y])


def test_an_empty_first_axis_need_not_be_the_batch():
    assert_alike(negating(y=("boxes", 3)), {"x": X, "y": Y[:0]})
