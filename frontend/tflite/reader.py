"""Reading the flatbuffer. Its accessors check nothing, so every count and index is checked here."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qnnc.artifact.limits import MAX_NODES
from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.tflite.graph import (
    IDENTIFIER,
    Graph,
    Level,
    Operator,
    Sparsity,
    Tensor,
    TfliteModel,
)

try:
    import tflite
    from flatbuffers import flexbuffers, number_types
except ImportError:
    raise UnsupportedError("reading a TFLite model needs `pip install 'qnnc[tflite]'`") from None

_T = TypeVar("_T")
_SCHEMA_VERSION = 3
_FLEXIBLE_OPTIONS = "TFLite_Detection_PostProcess"
_READS_OF_A_BYTE = 4
"""Tables may share their parts, and a small file could so stand for a huge model."""
_SYMPTOMS = struct.error, AssertionError, IndexError, KeyError, OverflowError, TypeError, ValueError


class _Damage(Exception):
    pass


def read_tflite(data: bytes, path: str | PathLike[str]) -> TfliteModel:
    refuse_placeholder(path, data)
    if data[4:8] != IDENTIFIER:
        raise ModelError(f"{path} is not a TFLite model")
    try:
        return _Reader(data).model()
    except _Damage as error:
        raise ModelError(f"{path} is damaged or cut short: {error}") from None
    except _SYMPTOMS:
        raise ModelError(f"{path} is damaged or cut short: it points outside itself") from None


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


@cache
def _fields(table: type) -> dict[str, str]:
    """The accessor of each field, by the field's name in the schema."""
    methods = [name for name, each in vars(table).items() if callable(each) and name != "Init"]
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name + "AsNumpy" * is_vector
        for name in methods
        if not name.endswith(("AsNumpy", "Length", "IsNone"))
        for is_vector in [name + "AsNumpy" in methods]
    }


def _entry(entries: Sequence[_T], index: int, role: str) -> _T:
    if not 0 <= index < len(entries):
        raise _Damage(f"it names {role} {index}, and has {len(entries)}")
    return entries[index]


def _array(vector: Any, dtype: DTypeLike) -> NDArray[Any]:
    """A vector that is left out reads as 0."""
    return vector if isinstance(vector, np.ndarray) else np.empty(0, dtype)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._budget = data, _READS_OF_A_BYTE * len(data)
        self._root: Any = tflite.Model.GetRootAs(data)

    def model(self) -> TfliteModel:
        root = self._root
        if root.Version() != _SCHEMA_VERSION:
            raise _Damage(f"its schema's version is {root.Version()}, not {_SCHEMA_VERSION}")
        buffers = self._each(root.Buffers, root.BuffersLength(), self._buffer)
        types = self._each(root.OperatorCodes, root.OperatorCodesLength(), self._op_type)
        graphs = self._each(
            root.Subgraphs, root.SubgraphsLength(), lambda each: self._graph(each, buffers, types)
        )
        _entry(graphs, 0, "graph")
        for index in (n for graph in graphs for op in graph.operators for n in op.subgraphs):
            _entry(graphs, index, "graph")
        return TfliteModel(graphs, len(self._data))

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise _Damage("it lists more than a file of its size can hold")

    def _each(self, get: Callable[[int], Any], count: int, read: Callable[[Any], _T]) -> list[_T]:
        self._spend(16 * count)
        if count > MAX_NODES:
            raise UnsupportedError(f"a list of {count:,} passes the limit of {MAX_NODES:,} nodes")
        return [read(get(index)) for index in range(count)]

    def _integers(self, vector: Any) -> list[int]:
        self._spend((array := _array(vector, np.int32)).size)
        return array.tolist()

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace")

    def _buffer(self, buffer: Any) -> NDArray[np.uint8]:
        if buffer.Offset() > 1:  # a large model keeps its weights behind the flatbuffer
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return _array(buffer.DataAsNumpy(), np.uint8)

    def _op_type(self, code: Any) -> str:
        # A writer may fill either of two fields, and the accessor knows only some of the cases.
        field = code._tab.GetSlot(10, 0, number_types.Int32Flags)
        number = max(field, code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return self._text(code.CustomCode()) or "CUSTOM"
        return _names(tflite.BuiltinOperator).get(number, f"builtin op {number}")

    def _graph(self, graph: Any, buffers: list[NDArray[np.uint8]], types: list[str]) -> Graph:
        taken: dict[str, int] = {}

        def tensor(table: Any) -> Tensor:
            name = stem = self._text(table.Name()) or "tensor"
            while name in taken:  # only the indices need differ in a file
                taken[stem] += 1
                name = f"{stem}_{taken[stem]}"
            taken[name] = 0
            index = table.Buffer()
            data = _entry(buffers, index, "buffer") if index else np.empty(0, np.uint8)
            return self._tensor(table, name, data)

        tensors = self._each(graph.Tensors, graph.TensorsLength(), tensor)

        def listed(vector: Any) -> list[Tensor]:
            return [_entry(tensors, index, "tensor") for index in self._integers(vector)]

        def operator(table: Any) -> Operator:
            type = _entry(types, table.OpcodeIndex(), "operator code")
            indices = self._integers(table.InputsAsNumpy())
            inputs = [None if n == -1 else _entry(tensors, n, "tensor") for n in indices]
            options = self._builtin_options(table) | self._custom_options(table, type)
            return Operator(type, inputs, listed(table.OutputsAsNumpy()), options)

        operators = self._each(graph.Operators, graph.OperatorsLength(), operator)
        return Graph(listed(graph.InputsAsNumpy()), listed(graph.OutputsAsNumpy()), operators)

    def _tensor(self, table: Any, name: str, data: NDArray[np.uint8]) -> Tensor:
        shape = tuple(self._integers(table.ShapeAsNumpy()))
        signature = tuple(self._integers(table.ShapeSignatureAsNumpy()))
        pairs = zip(shape, signature if len(signature) == len(shape) else shape, strict=True)
        quantization, sparsity = table.Quantization(), table.Sparsity()
        return Tensor(
            name,
            _names(tflite.TensorType).get(table.Type(), f"type {table.Type()}").lower(),
            shape,
            tuple(-1 if stated < 0 else size for size, stated in pairs),
            data,
            _array(quantization and quantization.ScaleAsNumpy(), np.float32),
            _array(quantization and quantization.ZeroPointAsNumpy(), np.int64),
            quantization.QuantizedDimension() if quantization else 0,
            bool(quantization and quantization.DetailsType()),
            bool(table.IsVariable()),
            sparsity and self._sparsity(sparsity),
        )

    def _sparsity(self, table: Any) -> Sparsity:
        def vector(code: int, union: Any) -> NDArray[Any] | None:
            found = self._member(tflite.SparseIndexVector, code, union)
            return found and _array(found.ValuesAsNumpy(), np.int32)

        def level(each: Any) -> Level:
            if each.Format() == tflite.DimensionType.DENSE:
                return Level(each.DenseSize(), None, None)
            segments = vector(each.ArraySegmentsType(), each.ArraySegments())
            return Level(0, segments, vector(each.ArrayIndicesType(), each.ArrayIndices()))

        order, blocked = map(
            self._integers, (table.TraversalOrderAsNumpy(), table.BlockMapAsNumpy())
        )
        return Sparsity(
            order, blocked, self._each(table.DimMetadata, table.DimMetadataLength(), level)
        )

    def _member(self, union: type, code: int, table: Any) -> Any:
        """None for one that is newer than the schema."""
        if table is None or (kind := getattr(tflite, _names(union).get(code, ""), None)) is None:
            return None
        member = kind()
        member.Init(table.Bytes, table.Pos)
        return member

    def _builtin_options(self, op: Any) -> dict[str, Any]:
        table = self._member(tflite.BuiltinOptions, op.BuiltinOptionsType(), op.BuiltinOptions())
        table = table or self._member(
            tflite.BuiltinOptions2, op.BuiltinOptions2Type(), op.BuiltinOptions2()
        )
        options = {}
        for name, accessor in _fields(type(table)).items() if table else ():
            value = getattr(table, accessor)()
            if accessor.endswith("AsNumpy"):
                value = self._integers(value)
            options[name] = self._text(value) if isinstance(value, bytes | None) else value
        return options

    def _custom_options(self, op: Any, type: str) -> dict[str, Any]:
        data = _array(op.CustomOptionsAsNumpy(), np.uint8)
        self._spend(data.size)
        if type != _FLEXIBLE_OPTIONS:
            return {"custom": data.tobytes()}
        entries = flexbuffers.GetRoot(data.tobytes()).AsMap
        self._spend(len(entries) * data.size // 64)  # each key could be as long as all of them
        pairs = ((entries.Keys[n].AsKey, entries.Values[n]) for n in range(len(entries)))
        return {key: each.AsFloat for key, each in pairs if each.IsNumeric or each.IsBool}
