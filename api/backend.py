"""qnnc as an `onnx.backend`. This module and its `Backend` class can each stand for one.

A model is compiled when it first runs. Inputs that decide a shape or an axis become constants, so
new values for those, like new shapes for any input, compile it again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from qnnc.compiler import compile
from qnnc.dialects.tensors import Array
from qnnc.errors import InputError, ModelError, TargetError
from qnnc.frontend.onnx.element_types import boundary_dtype, retyped
from qnnc.frontend.onnx.graph_queries import needed_at_compile_time, needed_nodes
from qnnc.frontend.onnx.importer import input_dtype
from qnnc.frontend.onnx.model import plain_form
from qnnc.frontend.onnx.refusal.obstacles import refuse_unknown_ops
from qnnc.runtime.model import Model

_COMPILED_MODELS_KEPT = 16


class PreparedModel(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, target: str | None, threads: int | None) -> None:
        self._output_names = [each.name for each in model.graph.output]
        self._model = plain_form(model, self._output_names)
        self._target, self._threads, graph = target, threads, self._model.graph
        nodes = needed_nodes(graph, self._output_names)
        refuse_unknown_ops(nodes)
        self._decisive = needed_at_compile_time(nodes)
        initialized = {each.name for each in graph.initializer}
        self._input_dtypes = {
            each.name: input_dtype(each) for each in graph.input if each.name not in initialized
        }
        self._compiled: dict[tuple[Any, ...], Model] = {}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict of arrays, a list of them in the graph's order, or a single one."""
        arrays = self._named(inputs)
        # An empty tensor has nothing but its shape to pass at run time.
        fixed = {name: x for name, x in arrays.items() if name in self._decisive or not x.size}
        data = {
            name: retyped(x, boundary_dtype(x.dtype))
            for name, x in arrays.items()
            if name not in fixed
        }
        results = self._specialized(fixed, data).run(data)
        outputs = map(_as_declared, results, self._model.graph.output)
        return base.namedtupledict("Outputs", self._output_names)(*outputs)

    def _named(self, inputs: Any) -> dict[str, Array]:
        names = list(self._input_dtypes)
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(names):
                raise InputError(f"the model takes {names}, but is given {len(listed)} arrays")
            inputs = dict(zip(names, listed, strict=True))
        if set(inputs) != set(names):
            raise InputError(f"the model takes {names}, but is given {list(inputs)}")
        arrays = {name: _as_array(inputs[name]) for name in names}
        for name, dtype in self._input_dtypes.items():
            if arrays[name].dtype != dtype:
                raise InputError(
                    f"input {name!r} must have dtype {dtype}, not {arrays[name].dtype}"
                )
        return arrays

    def _specialized(self, fixed: Mapping[str, Array], data: Mapping[str, Array]) -> Model:
        shapes = {name: x.shape for name, x in data.items()}
        key = (*shapes.items(), *((name, x.shape, x.tobytes()) for name, x in fixed.items()))
        if (specialized := self._compiled.get(key)) is None:
            specialized = compile(
                _with_constants(self._model, fixed),
                self._target,
                threads=self._threads,
                shapes=shapes,
            )
            entries = [*self._compiled.items(), (key, specialized)]
            self._compiled = dict(entries[-_COMPILED_MODELS_KEPT:])
        return specialized


def _with_constants(model: onnx.ModelProto, constants: Mapping[str, Array]) -> onnx.ModelProto:
    if not constants:
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
    return copy


def _as_array(value: Any) -> Array:
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def _as_declared(result: Array, output: onnx.ValueInfoProto) -> Array:
    """A compiled model returns types of 8 bits or fewer as bytes, and bfloat16 in float32."""
    code = output.type.tensor_type.elem_type
    if code and boundary_dtype(dtype := helper.tensor_dtype_to_np_dtype(code)) != dtype:
        return retyped(result, dtype)
    return result


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device, the ops and the input types are known. A run may still refuse."""
        try:
            cls.prepare(model, device, **kwargs)
        except (ModelError, TargetError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """The options `target` and `threads` are those of `qnnc.compile`."""
        if not cls.supports_device(device):
            raise TargetError(f"the only device is CPU, not {device!r}")
        return PreparedModel(model, kwargs.get("target"), kwargs.get("threads"))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each input that the node names."""
        names = list(filter(None, node.input))
        if len(inputs) != len(names):
            raise InputError(f"the node takes {names}, but is given {len(inputs)} arrays")
        arrays = dict(zip(names, map(_as_array, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        for output, (dtype, _) in zip(outputs, outputs_info or (), strict=False):
            output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        opset = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid("", opset)],
        )
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
