"""An ONNX model, which is compiled for the inputs as ONNX Runtime would take them.

That holds a feed to less than its file declares. Two sizes of one name may differ, a scalar or an
input without a shape may have any rank, and an initializer that is also an input may be replaced.
For each such *form* of the inputs, a copy of the model that declares it is compiled.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

# First, since it imports onnx in a quicker way.
from qnnc.compiler import compile

# isort: split
import onnx
from numpy.typing import NDArray

from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError
from qnnc.frontend.onnx.files import parse_onnx, parse_without_external_data
from qnnc.frontend.onnx.input_shapes import NO_NAMES, input_names
from qnnc.ort.descriptions import ModelMetadata, NodeArg
from qnnc.ort.engine import Engine
from qnnc.ort.options import GraphOptimizationLevel, SessionOptions
from qnnc.runtime.arrays import as_array
from qnnc.runtime.files import StrPath, read_bytes
from qnnc.runtime.model import Model

Arrays = Mapping[str, NDArray[Any]]
Sizes = tuple[int | str | None, ...]
Form = tuple[tuple[str, Sizes], ...]
"""The inputs that differ from their declarations, or replace an initializer, with their sizes."""

_BYTES = Path("the model")
"""What messages call a model that has no file."""
_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
_ELEMENT_NAMES = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()}
_FIRST_WITH_DEFAULTS = 4
"""In earlier versions of the IR every initializer is listed as an input, and is constant."""


class OnnxEngine(Engine):
    def __init__(self, source: StrPath | bytes, options: SessionOptions) -> None:
        self._path = None if isinstance(source, bytes) else Path(source).absolute()
        self._options, self._models = options, dict[Form, Model]()
        self._data = source if isinstance(source, bytes) else read_bytes(source)
        """Kept for other forms, since the file may be gone by then, or hold another model."""
        self._describe(parse_without_external_data(self._data, self._path or _BYTES))
        self._usual = None if self._shapeless else self._model_for(self._fixed_by_options)
        if self._usual is not None:
            self.outputs = [*map(_with_inferred, self.outputs, self._usual.outputs)]
        named = [size for each in self.inputs for size in each.sizes if _is_named(size)]
        may_stray = len({*named}) < len(named) or not all(each.sizes for each in self.inputs)
        if not (may_stray or self.overridable):
            self._data = b""

    def _describe(self, model: onnx.ModelProto) -> None:
        graph, required = model.graph, set(input_names(model.graph))
        declared = [(each, _node_arg(each, self._options)) for each in graph.input]
        self.inputs = [arg for _, arg in declared if arg.name in required]
        if model.ir_version >= _FIRST_WITH_DEFAULTS:
            self.overridable = [arg for _, arg in declared if arg.name not in required]
        self.outputs = [_node_arg(each, self._options) for each in graph.output]
        self.metadata = _metadata(model)
        self._fixed_by_options: Form = tuple(
            (arg.name, arg.sizes)
            for each, arg in declared
            if arg.name in required and arg != _node_arg(each, SessionOptions())
        )
        self._shapeless = required & {each.name for each in graph.input if _lacks_shape(each)}

    def run(self, feeds: dict[str, Any]) -> list[NDArray[Any]]:
        if self._usual is not None:
            with suppress(InputError):  # if no other form explains it, it is raised again below
                return self._usual.run(feeds)
        taken = [each for each in (*self.inputs, *self.overridable) if each.name in feeds]
        if unknown := [*feeds.keys() - {each.name for each in taken}]:
            names = [each.name for each in self.inputs]
            raise InputError(f"unknown input {unknown[0]!r}; the inputs are {names}")
        arrays = {name: as_array(value, f"input {name!r}") for name, value in feeds.items()}
        arrays |= _placeholders_in_agreement(taken, arrays)
        return self._model_for(self._form_of(taken, arrays)).run(arrays)

    def _form_of(self, taken: Sequence[NodeArg], arrays: Arrays) -> Form:
        form, values = dict(self._fixed_by_options), dict[str, list[int]]()
        for each in taken:
            sizes = _admitting(each.sizes, arrays[each.name].shape, values)
            if sizes != each.sizes or each.name in self._shapeless or each in self.overridable:
                form[each.name] = sizes
        return tuple(form.items())

    def _model_for(self, form: Form) -> Model:
        if form not in self._models:
            source = self._path  # the form that the file declares is compiled at once
            if form or source is None:
                source = _declaring(self._read(), dict(form))
            level = self._options.graph_optimization_level
            self._models[form] = compile(
                source,
                threads=self._options.threads,
                rewrites=level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            )
        return self._models[form]

    def _read(self) -> onnx.ModelProto:
        """Bytes have no folder in which to look for external data, unless the options name one."""
        folder = self._options.config_entries.get(_EXTERNAL_FOLDER)
        if path := self._path or (folder and Path(folder) / _BYTES):
            return parse_onnx(self._data, path)
        return parse_without_external_data(self._data, _BYTES)


def _lacks_shape(value: onnx.ValueInfoProto) -> bool:
    return value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape")


def _placeholders_in_agreement(inputs: Sequence[NodeArg], arrays: Arrays) -> Arrays:
    """A cache that is not there yet may come with a batch of 0. It takes the others' batch."""
    known: dict[object, int] = {
        name: size
        for each in inputs
        for name, size in zip(each.sizes, arrays[each.name].shape, strict=False)
        if size and _is_named(name)
    }
    changed = {}
    for each in inputs:
        if (array := arrays[each.name]).ndim == len(each.sizes):
            pairs = zip(each.sizes, array.shape, strict=True)
            if 0 in (shape := [size or known.get(name, 0) for name, size in pairs]):
                changed[each.name] = array.reshape(shape)
    return changed


def _is_named(size: int | str | None) -> TypeGuard[str]:
    return isinstance(size, str) and size not in NO_NAMES


def _admitting(declared: Sizes, shape: tuple[int, ...], values: dict[str, list[int]]) -> Sizes:
    """`values` gathers those that each name has had. Each after the first gets a new name."""
    if not declared:
        return shape if set(shape) == {1} else (None,) * len(shape)
    if len(declared) != len(shape):
        return declared  # which the model refuses

    def own(name: str, size: int) -> str:
        if size not in (seen := values.setdefault(name, [])):
            seen.append(size)
        return name + "'" * seen.index(size)

    return tuple(
        own(each, size) if _is_named(each) else each
        for each, size in zip(declared, shape, strict=True)
    )


def _declaring(model: onnx.ModelProto, form: Mapping[str, Sizes]) -> onnx.ModelProto:
    graph = model.graph
    for each in graph.input:
        if each.name in form:
            element = each.type.tensor_type.elem_type
            each.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, form[each.name]))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in form:
            del graph.initializer[index]
    return model


def _node_arg(value: onnx.ValueInfoProto, options: SessionOptions) -> NodeArg:
    def size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        chosen = options.sizes_by_name.get(dim.dim_param, dim.dim_param or None)
        return options.sizes_by_denotation.get(dim.denotation.lower(), chosen)

    tensor = value.type.tensor_type
    element = _ELEMENT_NAMES.get(tensor.elem_type, "undefined")
    return NodeArg(value.name, f"tensor({element})", tuple(map(size, tensor.shape.dim)))


def _with_inferred(declared: NodeArg, spec: TensorSpec) -> NodeArg:
    """What the file says of an output, and what compiling has found besides."""
    if spec.dtype.kind == "V":  # it compiles only once it runs, and the file says nothing
        return declared
    if declared.type == "tensor(undefined)":
        declared = replace(declared, type=NodeArg.of(spec).type)
    if len(declared.sizes) != len(spec.shape):
        return replace(declared, sizes=declared.sizes or spec.shape)
    pairs = zip(declared.sizes, spec.shape, strict=True)
    return replace(declared, sizes=tuple(new if type(new) is int else old for old, new in pairs))


def _metadata(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        model.producer_name,
        model.graph.name,
        model.graph.doc_string,
        model.domain,
        model.doc_string,
        model.model_version if model.HasField("model_version") else ModelMetadata.version,
        {each.key: each.value for each in model.metadata_props},
    )
