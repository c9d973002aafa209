"""What a module says about itself, so that compiling can resume from the text of any stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import lt
from typing import Any, Literal, TypeVar, cast, get_args

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.limits import MAX_ARENA_BYTES
from qnnc.artifact.sizes import (
    Size,
    always_holds,
    bounds,
    is_fixed,
    may_hold,
    parse_size,
    spell_condition,
    symbols_of,
)
from qnnc.artifact.steering import Decided, Steering
from qnnc.dialects.base import NODE, check_tensor_type, require
from qnnc.dialects.scopes import blocks_in, starting_conditions, steering_of, steps_in
from qnnc.dialects.tensors import Shape, integers, shape_of
from qnnc.errors import UnsupportedError

Stage = Literal["qnn", "linalg", "loops", "llvm"]
STAGES: tuple[Stage, ...] = get_args(Stage)


WEIGHTS = "weights"
"""The global that holds all constants from bufferization on. Code gets it by pointer."""

_A = TypeVar("_A", bound=Attribute)


@dataclass
class Program:
    """A view of a module as one model: a public function, and the `qnnc.*` attributes."""

    module: ModuleOp

    @staticmethod
    def create(
        body: Block, results: Sequence[SSAValue], inputs: Sequence[str], outputs: Sequence[str]
    ) -> "Program":
        body.add_op(func.ReturnOp(*results))
        types = (body.arg_types, [result.type for result in results])
        program = Program(ModuleOp([func.FuncOp("main", types, Region(body))]))
        program.stage = "qnn"
        program._set_names(inputs, outputs)
        return program

    @property
    def main(self) -> func.FuncOp:
        public = [
            op
            for op in self.module.ops
            if isinstance(op, func.FuncOp) and op.sym_visibility != StringAttr("private")
        ]
        require(len(public) == 1, f"a model needs exactly one public function, not {len(public)}")
        require(len(public[0].body.blocks) == 1, "a model's function must have exactly one block")
        return public[0]

    @property
    def kernels(self) -> list[func.FuncOp]:
        main = self.main
        return [op for op in self.module.ops if isinstance(op, func.FuncOp) and op is not main]

    @property
    def blocks(self) -> list[Block]:
        """Of `main` and of its branches and loops, the innermost first."""
        return blocks_in(self.main.body.block)

    @property
    def steps(self) -> list[Operation]:
        """The ops of all those blocks, in order."""
        return steps_in(self.main.body.block)

    @property
    def is_on_tensors(self) -> bool:
        return "qnnc.arena_bytes" not in self.module.attributes

    @property
    def stage(self) -> Stage:
        stage = self._attribute("stage", StringAttr, StringAttr("qnn")).data
        require(stage in STAGES, f"qnnc.stage must be one of {STAGES}, not {stage!r}")
        return cast(Stage, stage)

    @stage.setter
    def stage(self, stage: Stage) -> None:
        self.module.attributes["qnnc.stage"] = StringAttr(stage)

    @property
    def target(self) -> str | None:
        """The target that the module is committed to. The qnn stage suits any."""
        return self._attribute("target", StringAttr, StringAttr("")).data or None

    @target.setter
    def target(self, name: str) -> None:
        self.module.attributes["qnnc.target"] = StringAttr(name)

    @property
    def instruction(self) -> str | None:
        """The dot-product instruction that the code uses. It is known from the loops stage on."""
        return self._attribute("instruction", StringAttr, StringAttr("")).data or None

    @instruction.setter
    def instruction(self, name: str) -> None:
        self.module.attributes["qnnc.instruction"] = StringAttr(name)

    @property
    def arena_bytes(self) -> int:
        if isinstance(symbolic := self.module.attributes.get("qnnc.arena_bytes"), StringAttr):
            return parse_size(symbolic.data)
        size = self._attribute("arena_bytes", IntegerAttr).value.data
        require(size >= 0, f"qnnc.arena_bytes must not be negative, but is {size}")
        _check_arena(size)
        return size

    @arena_bytes.setter
    def arena_bytes(self, size: int) -> None:
        _check_arena(size)
        self.module.attributes["qnnc.arena_bytes"] = (
            IntegerAttr(size, i64) if is_fixed(size) else StringAttr(str(size))
        )

    @property
    def symbols(self) -> list[str]:
        """The names of the symbolic sizes, in the order in which the inputs first have them."""
        sizes = (size for type in self.signature.inputs for size in shape_of(type))
        names = [size.name for size in sizes if isinstance(size, Size)]
        require(None not in names, "each size of an input must be a number or a plain symbol")
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def conditions(self) -> list[int]:
        """Sizes that must not be negative. A run checks them before it starts."""
        listed = self._attribute("conditions", ArrayAttr, ArrayAttr(()))
        require(all(isinstance(each, StringAttr) for each in listed), "a condition is a string")
        return [parse_size(each.data) for each in listed]

    @conditions.setter
    def conditions(self, conditions: Sequence[int]) -> None:
        kept: list[int] = []
        for new in dict.fromkeys(conditions):
            if not always_holds(new) and not any(always_holds(new - old) for old in kept):
                kept = [*(old for old in kept if not always_holds(old - new)), new]
        self.module.attributes.pop("qnnc.conditions", None)
        if kept:
            spelt = (StringAttr(spell_condition(each)) for each in kept)
            self.module.attributes["qnnc.conditions"] = ArrayAttr(spelt)

    def all_conditions(self) -> list[int]:
        """At the qnn stage: those that are stated, and those that the ops and types imply."""
        body, stated = self.main.body.block, self.conditions
        implied = starting_conditions(body, self.symbols)
        unknown = symbols_of(*stated).difference(self.slots)
        require(not unknown, f"no input has the size {min(unknown, default='')!r}")
        return list(dict.fromkeys([*stated, *implied]))

    @property
    def steering(self) -> Steering | None:
        """None for a model that runs straight through. The qnn stage has no checks yet."""
        if self.stage == "qnn":
            return steering_of(self.main.body.block)
        if "qnnc.checks" not in self.module.attributes:
            return None
        sizes, checks = (self.lists_of_text(key) for key in ("decided", "checks"))
        require(all(len(each) in (1, 2) for each in sizes), "qnnc.decided lists names and bounds")
        may_not_end = "qnnc.may_not_end" in self.module.attributes
        tied = self._attribute("tied", DenseArrayBase, integers(())).get_values()
        require(len(tied) % 2 == 0, "qnnc.tied lists inputs and outputs in turn")
        pairs = tuple(zip(tied[::2], tied[1::2], strict=True))
        return Steering(tuple(Decided(*each) for each in sizes), checks, may_not_end, pairs)

    @steering.setter
    def steering(self, steering: Steering) -> None:
        for key, lists in (("decided", steering.sizes), ("checks", steering.checks)):
            self.set_lists_of_text(key, lists)
        if steering.may_not_end:
            self.module.attributes["qnnc.may_not_end"] = UnitAttr()
        if steering.tied:
            self.module.attributes["qnnc.tied"] = integers(sum(steering.tied, ()))

    @property
    def slots(self) -> list[str]:
        """The name of each element of the vector of sizes. Without any, there is no such vector."""
        return steering.slots(self.symbols) if (steering := self.steering) else self.symbols

    def lists_of_text(self, key: str) -> tuple[tuple[str, ...], ...]:
        lists: ArrayAttr[Any] = self._attribute(key, ArrayAttr, ArrayAttr[Any](()))
        require(
            all(isinstance(each, ArrayAttr) for each in lists)
            and all(isinstance(text, StringAttr) for each in lists for text in each),
            f"qnnc.{key} must be a list of lists of strings",
        )
        return tuple(tuple(text.data for text in each) for each in lists)

    def set_lists_of_text(self, key: str, lists: Sequence[Sequence[str]]) -> None:
        listed = ArrayAttr(ArrayAttr(map(StringAttr, each)) for each in lists)
        self.module.attributes[f"qnnc.{key}"] = listed

    @property
    def signature(self) -> FunctionType:
        """The tensors that the model takes and returns, with their signedness."""
        if self.stage == "qnn":
            signature = self.main.function_type
        else:
            signature = self._attribute("signature", FunctionType)
        for type in (*signature.inputs, *signature.outputs):
            check_tensor_type(type)
        require(len(signature.outputs), "a model must have at least one output")
        return signature

    @property
    def input_names(self) -> list[str]:
        defaults = [f"input{index}" for index in range(len(self.signature.inputs))]
        if self.stage == "qnn":
            hints = [argument.name_hint or "" for argument in self.main.args]
            if all(hints) and len(set(hints)) == len(hints):
                defaults = hints
        names = self._names("inputs", defaults)
        require(len(set(names)) == len(names), f"qnnc.inputs repeats a name: {names}")
        return names

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return dict(zip(self.input_names, map(shape_of, self.signature.inputs), strict=True))

    @property
    def output_names(self) -> list[str]:
        return self._names("outputs", default_output_names(len(self.signature.outputs)))

    @property
    def padded_axes(self) -> dict[int, int]:
        """For each output that ends in padding, the axis that has it.

        If there are any, the last output lists the true shapes of all the others, end to end.
        """
        axes = self._attribute("padded_axes", DenseArrayBase, integers(())).get_values()
        *shapes, last = map(shape_of, self.signature.outputs)
        ranks = list(map(len, shapes))
        fits = len(axes) == len(ranks) and all(map(lt, axes, ranks)) and last == (sum(ranks),)
        require(
            fits or not axes,
            "qnnc.padded_axes must have an axis or -1 for each output but the last, "
            "which must list their true shapes",
        )
        return {index: int(axis) for index, axis in enumerate(axes) if axis >= 0}

    @padded_axes.setter
    def padded_axes(self, axes: Mapping[int, int]) -> None:
        outputs = range(len(self.signature.outputs) - 1)
        self.module.attributes["qnnc.padded_axes"] = integers(
            [axes.get(each, -1) for each in outputs]
        )

    def leave_qnn_stage(self) -> None:
        """Write the signature down: signless types and buffers will no longer tell it."""
        self._set_names(self.input_names, self.output_names)
        self.conditions = self.all_conditions()
        self.module.attributes["qnnc.signature"] = self.signature
        if steering := self.steering:
            self.steering = steering
        self.stage = "linalg"

    def _names(self, key: str, defaults: list[str]) -> list[str]:
        listed = self._attribute(key, ArrayAttr, ArrayAttr(map(StringAttr, defaults)))
        names = [name.data for name in listed if isinstance(name, StringAttr)]
        require(
            len(names) == len(listed) == len(defaults),
            f"qnnc.{key} must list {len(defaults)} name(s), not {listed}",
        )
        return names

    def _set_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.module.attributes["qnnc.inputs"] = ArrayAttr(map(StringAttr, inputs))
        self.module.attributes["qnnc.outputs"] = ArrayAttr(map(StringAttr, outputs))

    def _attribute(self, key: str, kind: type[_A], default: _A | None = None) -> _A:
        value = self.module.attributes.get(f"qnnc.{key}", default)
        if not isinstance(value, kind):
            raise VerifyException(f"the module needs a qnnc.{key} attribute of kind {kind.name}")
        return value


def _check_arena(size: int) -> None:
    if not may_hold(MAX_ARENA_BYTES - size):
        raise UnsupportedError(
            f"the tensors that are alive together need an arena of {bounds(size)[0]} bytes, "
            f"and the limit is {MAX_ARENA_BYTES // 2**30} GiB"
        )


def default_output_names(count: int) -> list[str]:
    return ["output"] if count == 1 else [f"output{index}" for index in range(count)]


def describe(op: Operation) -> str:
    """How a message refers to an op, without printing its operands."""
    node = op.attributes.get(NODE)
    if isinstance(node, StringAttr):
        return f"{op.name} (node {node.data!r})"
    hint = op.results[0].name_hint if op.results else None
    return f"{op.name} (%{hint})" if hint else op.name


def node_of(op: Operation) -> str:
    attribute = op.attributes.get(NODE)
    return attribute.data if isinstance(attribute, StringAttr) else ""


def inherit_node(op: Operation | Block, origin: Operation) -> None:
    """Takes the owner of any value. A block's argument has no node."""
    if isinstance(op, Operation) and NODE in origin.attributes:
        op.attributes.setdefault(NODE, origin.attributes[NODE])
