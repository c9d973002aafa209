"""Letting each implementation arrange its operands."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.implementations.choice import IMPLEMENTATION, Choice
from qnnc.lowering.implementations.record import Packing
from qnnc.lowering.ir.nest import Nest, before, erase_all_unused, generics
from qnnc.lowering.stages import commit_to_target, require_tensors


@dataclass(frozen=True)
class PackOperands(ModulePass):
    """Arrange each reduction's operands as its implementation reads them.

    Constant weights are packed here, once.
    """

    name = "pack-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        target = commit_to_target(program)
        shared = defaultdict[object, dict[Hashable, Any]](dict)  # in each block
        for generic in generics(program.steps):
            if (
                IMPLEMENTATION in generic.attributes
                and not Choice.of(nest := Nest.of(generic)).packed
            ):
                packing = Packing(before(generic), target, shared[generic.parent])
                if packed := implementation_of(nest, target).pack(nest, packing):
                    generic.results[0].replace_all_uses_with(packed)
        erase_all_unused(program)
