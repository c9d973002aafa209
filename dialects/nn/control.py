"""Ops that steer a run: they decide sizes from the data, check them, branch and loop.

Each may define symbols, which the types after it can then use as they use the inputs' symbols.
"""

from abc import ABC
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from qnnc.artifact.sizes import OR_0, Size, parse_size, spell_condition, symbol, symbols_of
from qnnc.dialects.base import TYPES, check_dtype, check_rank, check_tensor_type, require
from qnnc.dialects.tensors import BOOL, dtype_of, shape_of, tensor_type

Change = Callable[[int], int]


class SteeringOp(IRDLOperation, ABC):
    @property
    def defined(self) -> list[str]:
        """The symbols that it gives values to."""
        return []

    def change_sizes(self, change: Change) -> None:
        """Of those in its properties."""
        for key, value in self.properties.items():
            if key == "binds":
                assert isinstance(value, ArrayAttr)
                self.properties[key] = ArrayAttr(_renamed(each, change) for each in value)
            elif key == "size":
                self.properties[key] = _renamed(value, change)
            elif key in ("at_most", "count"):
                self.properties[key] = StringAttr(str(change(_size_in(value))))
            elif key == "condition":
                self.properties[key] = StringAttr(spell_condition(change(_size_in(value))))


def _size_in(text: Attribute) -> int:
    assert isinstance(text, StringAttr)
    return parse_size(text.data)


def _renamed(name: Attribute, change: Change) -> StringAttr:
    assert isinstance(name, StringAttr)
    changed = change(symbol(name.data))
    return StringAttr(changed.name) if isinstance(changed, Size) and changed.name else name


def _text(size: int | None) -> StringAttr | None:
    return None if size is None else StringAttr(str(size))


def _names(names: Sequence[str]) -> ArrayAttr[StringAttr] | None:
    return ArrayAttr(map(StringAttr, names)) if names else None


@irdl_op_definition
class DecideSizeOp(SteeringOp):
    """Defines the symbol `size` as the scalar `value`. A run fails unless that is a valid size.

    `at_most` is a hint of how much room to leave.
    """

    name = "nn.decide_size"

    value = operand_def(TensorType)
    size = prop_def(StringAttr)
    at_most = opt_prop_def(StringAttr)

    assembly_format = "$size `=` $value (`at_most` $at_most^)? attr-dict `:` type($value)"

    def __init__(self, name: str, value: SSAValue, at_most: int | None = None) -> None:
        properties = {"size": StringAttr(name), "at_most": _text(at_most)}
        super().__init__(operands=[value], properties=properties)

    @property
    def defined(self) -> list[str]:
        return [self.size.data]

    @property
    def bound(self) -> int | None:
        return None if self.at_most is None else _size_in(self.at_most)

    def verify_(self) -> None:
        check_dtype("value", self.value, [np.dtype(np.int64)])
        check_rank("value", self.value, 0, "a scalar")
        self.bound  # noqa: B018, which must parse


@irdl_op_definition
class RequireOp(SteeringOp):
    """A run that gets here fails unless the sizes meet the condition, for that `reason`."""

    name = "nn.require"

    condition = prop_def(StringAttr)
    reason = opt_prop_def(StringAttr)

    assembly_format = "$condition (`else` $reason^)? attr-dict"

    def __init__(self, condition: int, reason: str | None = None) -> None:
        stated = None if reason is None else StringAttr(reason)
        super().__init__(
            properties={"condition": StringAttr(spell_condition(condition)), "reason": stated}
        )

    def conditions(self) -> list[int]:
        return [_size_in(self.condition)]

    def verify_(self) -> None:
        self.conditions()


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a branch or a loop's body."""

    name = "nn.yield"

    values = var_operand_def(TensorType)

    traits = traits_def(IsTerminator())

    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, *values: SSAValue) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), RegionOp), "it must be in an nn.if or an nn.loop")


class RegionOp(SteeringOp, ABC):
    """Its regions may read the values around it.

    A size that differs between the values which one result or argument stands for is a symbol in
    `binds`. It takes the size of the value at hand.
    """

    binds = opt_prop_def(ArrayAttr[StringAttr])

    @property
    def defined(self) -> list[str]:
        return self.bound_symbols

    @property
    def bound_symbols(self) -> list[str]:
        return [each.data for each in self.binds or ()]

    def bindings(self, values: Sequence[SSAValue], places: Sequence[SSAValue]) -> dict[str, int]:
        """What each of `binds` becomes when `places` take those values."""
        found, names = dict[str, int](), self.bound_symbols
        require(len(values) == len(places), f"expected {len(places)} values, not {len(values)}")
        for value, place in zip(values, places, strict=True):
            check_tensor_type(place.type)
            given, stated = shape_of(value), shape_of(place)
            fits = dtype_of(value) == dtype_of(place) and len(given) == len(stated)
            for size, wanted in zip(given, stated, strict=False):
                if isinstance(wanted, Size) and wanted.name in names:
                    fits &= found.setdefault(wanted.name, size) == size
                else:
                    fits &= size == wanted and symbols_of(size).isdisjoint(self.defined)
            if not fits:
                require(False, f"{value.type} cannot stand for {place.type}")
        require(len(found) == len(names), f"each of binds {names} must be the size of an axis")
        return found


def yielded(region: Region) -> Sequence[SSAValue]:
    last = region.block.last_op
    require(isinstance(last, YieldOp), "each region must end with nn.yield")
    assert last is not None
    return last.operands


def _check_flag(role: str, value: SSAValue) -> None:
    check_dtype(role, value, [BOOL])
    check_rank(role, value, 0, "a scalar")


@irdl_op_definition
class IfOp(RegionOp):
    """What the first region yields if `flag` holds, and else what the second does."""

    name = "nn.if"

    flag = operand_def(TensorType)
    outputs = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = region_def("single_block")

    assembly_format = "$flag (`binds` $binds^)?" + TYPES + " $then `else` $otherwise"

    def __init__(
        self,
        flag: SSAValue,
        branches: Sequence[Block],
        types: Sequence[Attribute],
        binds: Sequence[str] = (),
    ) -> None:
        super().__init__(
            operands=[flag],
            result_types=[types],
            properties={"binds": _names(binds)},
            regions=[*map(Region, branches)],
        )

    def verify_(self) -> None:
        _check_flag("flag", self.flag)
        for region in self.regions:
            require(not region.block.args, "a branch takes no arguments")
            self.bindings(yielded(region), self.results)


@irdl_op_definition
class LoopOp(RegionOp):
    """Carries values through its body: `count` times, or while the first of them holds, or both.

    The symbol `size` is the number of steps that are done, in the body and after the loop. Beyond
    the values that it carries, the body may yield rows. The results are the last values, and then
    each row of all the steps, stacked along a new first axis.
    """

    name = "nn.loop"

    initial = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    size = prop_def(StringAttr)
    count = opt_prop_def(StringAttr)
    conditional = opt_prop_def(UnitAttr)
    body = region_def("single_block")

    assembly_format = (
        "$size (`below` $count^)? (`while` $conditional^)? `(` $initial `)` (`binds` $binds^)?"
        + TYPES
        + " $body"
    )

    def __init__(
        self,
        index: str,
        count: int | None,
        initial: Sequence[SSAValue],
        body: Block,
        is_conditional: bool = False,
        binds: Sequence[str] = (),
    ) -> None:
        assert body.last_op is not None
        steps = symbol(index) if is_conditional or count is None else count
        properties = {
            "size": StringAttr(index),
            "count": _text(count),
            "conditional": UnitAttr() if is_conditional else None,
            "binds": _names(binds),
        }
        super().__init__(
            operands=[initial],
            result_types=[_result_types(body, body.last_op.operands, steps)],
            properties=properties,
            regions=[Region(body)],
        )

    @property
    def defined(self) -> list[str]:
        return [self.size.data, *self.bound_symbols]

    @property
    def index(self) -> Size:
        return symbol(self.size.data)

    @property
    def bound(self) -> int | None:
        """The most steps that it takes."""
        return None if self.count is None else _size_in(self.count)

    @property
    def steps(self) -> int:
        """How many it has taken in the end."""
        return self.index if self.conditional is not None or self.bound is None else self.bound

    def conditions(self) -> list[int]:
        return [] if self.bound is None else [self.bound]

    def verify_(self) -> None:
        carried, values = self.body.block.args, yielded(self.body)
        require(self.size.data.endswith(OR_0), f"its index starts at 0, so must end in {OR_0}")
        require(self.count or self.conditional is not None, "it needs a count or a condition")
        if self.conditional is not None:
            require(carried, "a conditional loop must carry its condition")
            _check_flag("the first value that it carries", carried[0])
        self.bindings(self.initial, carried)
        self.bindings(values[: len(carried)], carried)
        for row in values[len(carried) :]:
            is_steady = symbols_of(*shape_of(row)).isdisjoint(self.defined)
            require(is_steady, "a row must have the same shape in each step")
        expected = _result_types(self.body.block, values, self.steps)
        if list(self.result_types) != expected:
            require(False, f"the results must be {', '.join(map(str, expected))}")
        for type in expected:
            check_tensor_type(type)


def _result_types(body: Block, values: Sequence[SSAValue], steps: int) -> list[Attribute]:
    rows = values[len(body.args) :]
    return [*body.arg_types, *(tensor_type((steps, *shape_of(row)), dtype_of(row)) for row in rows)]
