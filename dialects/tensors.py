"""Between xDSL's types and constants and NumPy's."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    BytesAttr,
    ContainerType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerType,
    ShapedType,
    Signedness,
    StringAttr,
    TensorType,
    VectorType,
    f16,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import estimate, is_fixed, parse_size
from qnnc.dialects.shortcuts import VALUES, create

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
"""An entry may be a `Size`."""
_T = TypeVar("_T")

NARROW_INTEGERS = tuple(map(np.dtype, ("int8", "uint8", "int16", "uint16")))
ACCUMULATORS = tuple(map(np.dtype, ("int32", "int64")))
INTEGERS = NARROW_INTEGERS + ACCUMULATORS
ALL_INTEGERS = (*INTEGERS, np.dtype("uint32"), np.dtype("uint64"))
BOOL, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "float16", "float32", "float64"))
NUMBERS = (*ALL_INTEGERS, FLOAT32, FLOAT64)
"""What arithmetic works on."""
TENSOR_DTYPES = (*NUMBERS, FLOAT16, BOOL)
"""What a tensor may hold in the `nn` and `qnn` dialects. float16 is only moved and cast."""

_ELEMENT_TYPES: dict[DType, Attribute] = {
    BOOL: i1,
    FLOAT16: f16,
    FLOAT32: f32,
    FLOAT64: f64,
    **{
        dtype: IntegerType(
            8 * dtype.itemsize, Signedness.UNSIGNED if dtype.kind == "u" else Signedness.SIGNLESS
        )
        for dtype in ALL_INTEGERS
    },
}
_DTYPES = {element: dtype for dtype, element in _ELEMENT_TYPES.items()}


def element_type(dtype: DTypeLike) -> Any:
    return _ELEMENT_TYPES[np.dtype(dtype)]


def signless(dtype: DTypeLike) -> DType:
    """The dtype that stands for `dtype` below the qnn stage, where ops carry the signedness."""
    dtype = np.dtype(dtype)
    return np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype


def tensor_type(shape: Sequence[int], dtype: DTypeLike) -> TensorType[Any]:
    """A symbolic size is a `?`, and the encoding says what each is: `tensor<?x4xf32, ["n"]>`."""
    return _tensor_type(tuple(shape), np.dtype(dtype))


@lru_cache(maxsize=1024)  # xDSL verifies each new attribute, which takes longer than most rewrites
def _tensor_type(shape: Shape, dtype: DType) -> TensorType[Any]:
    if is_fixed(*shape):
        return TensorType(element_type(dtype), shape)
    encoding = ArrayAttr(StringAttr(str(size)) for size in shape if not is_fixed(size))
    return TensorType(element_type(dtype), with_gaps(shape), encoding)


@lru_cache(maxsize=1024)
def vector_type(element: Attribute, lanes: int) -> VectorType[Any]:
    return VectorType(element, (lanes,))


def with_gaps(sizes: Sequence[int]) -> list[int]:
    return [size if is_fixed(size) else DYNAMIC_INDEX for size in sizes]


def dtype_of(value: Any) -> DType:
    """Of a value or a type: a scalar's, or that of the elements of a tensor, memref or vector."""
    return _dtype(value.type if type(value) in VALUES else value)


def shape_of(value: Any) -> Shape:
    return _shape(value.type if type(value) in VALUES else value)


@lru_cache(maxsize=1024)  # a product of symbolic sizes is slow, and layers repeat their shapes
def element_count(shape: Shape) -> int:
    return prod(shape)


def estimated_count(value: SSAValue) -> int:
    """Of its elements, for heuristics."""
    return estimate(element_count(shape_of(value)))


def _once_for_each_type(read: Callable[[Attribute], _T]) -> Callable[[Attribute], _T]:
    """The type itself keeps the answer, because hashing it would cost as much as reading it."""
    key = f"qnnc{read.__name__}"

    def remembered(type: Attribute) -> _T:
        if (answer := getattr(type, key, None)) is None:
            object.__setattr__(type, key, answer := read(type))
        return answer

    return remembered


@_once_for_each_type
def _dtype(type: Attribute) -> DType:
    element = type.get_element_type() if isinstance(type, ContainerType) else type
    if element not in _DTYPES:
        raise VerifyException(f"element type {element} is not one of {spell(TENSOR_DTYPES)}")
    return _DTYPES[element]


@_once_for_each_type
def _shape(type: Attribute) -> Shape:
    shape = type.get_shape() if isinstance(type, ShapedType) else ()
    if DYNAMIC_INDEX not in shape or not isinstance(type, TensorType):
        return shape
    listed = type.encoding if isinstance(type.encoding, ArrayAttr) else ()
    sizes = [parse_size(each.data) for each in listed if isinstance(each, StringAttr)]
    if len(sizes) != shape.count(DYNAMIC_INDEX) or any(map(is_fixed, sizes)):
        raise VerifyException(
            f'{type} must say what each ? stands for, as tensor<?x4xf32, ["batch"]> does'
        )
    return tuple(sizes.pop(0) if size == DYNAMIC_INDEX else size for size in shape)


def spell(dtypes: Sequence[DType]) -> str:
    """Dtypes as the IR spells them, for messages."""
    return ", ".join(str(element_type(dtype)) for dtype in dtypes)


def integers(values: Sequence[int]) -> DenseArrayBase[Any]:
    return _integers(*map(int, values))


@lru_cache(maxsize=1024)
def _integers(*values: int) -> DenseArrayBase[Any]:
    return DenseArrayBase.from_list(i64, values)


def bytes_of(array: Array) -> bytes:
    """Without a copy, if the array is all of some bytes, as a constant's is."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, bytes) and array.flags.c_contiguous and array.nbytes == len(base):
        return base
    return array.tobytes()


class _Unchanging(np.ndarray[Any, Any]):
    """A memoryview hashes its contents only if their owner can be hashed."""

    __hash__ = object.__hash__  # pyright: ignore[reportAssignmentType]


def _shared_bytes(array: Array) -> BytesAttr:
    """The array's own memory, which compares, hashes and copies as `bytes` would."""
    view: Any = array.view(_Unchanging).data.cast("B").toreadonly()
    attribute = BytesAttr(view)
    vars(attribute)["__reduce_ex__"] = lambda protocol: (BytesAttr, (bytes(view),))
    return attribute


def dense_attribute(array: Array, is_shared: bool = False) -> DenseIntOrFPElementsAttr[Any]:
    """With `is_shared` it keeps the array's own memory, which must not change."""
    data = _shared_bytes(array) if is_shared else BytesAttr(bytes_of(array))
    # The constructor's checks would take ten times as long as the rest, and cannot fail.
    attribute: Any = object.__new__(DenseIntOrFPElementsAttr)
    vars(attribute).update(type=tensor_type(array.shape, array.dtype), data=data)
    return attribute


def dense_array(attribute: DenseIntOrFPElementsAttr[Any]) -> Array:
    """The attribute's values, without a copy. They must not be changed."""
    flat = np.frombuffer(attribute.data.data, dtype := dtype_of(attribute.type))
    if dtype == BOOL:  # xDSL parses `true` as -1
        flat = flat.view(np.uint8) != 0
    return flat.reshape(shape_of(attribute.type))


def constant_op(array: Array) -> arith.ConstantOp:
    value = dense_attribute(array)
    return create(arith.ConstantOp, (), [value.type], {"value": value})


def constant_value(value: SSAValue) -> Array | None:
    """The contents of a tensor, if they are known at compile time."""
    contents = op.properties["value"] if type(op := value.owner) is arith.ConstantOp else None
    return dense_array(contents) if type(contents) is DenseIntOrFPElementsAttr else None


def scalar_value(value: SSAValue) -> Array | None:
    """The contents of a constant of one element, without its axes."""
    constant = constant_value(value)
    return constant.reshape(()) if constant is not None and constant.size == 1 else None


def every_value(dtype: DType) -> Array:
    """In the order of their bits, in which a gather reads a table."""
    return np.arange(256**dtype.itemsize).astype(dtype)
