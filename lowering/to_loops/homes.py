"""Which of `main`'s tensors share a buffer, and when each buffer is in use."""

from math import prod

from xdsl.dialects import arith, func, scf, tensor
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import Program, describe
from qnnc.dialects.scopes import inner_blocks
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.lowering.ir.reshaping import memory_of
from qnnc.lowering.to_loops.arena import Lifetime


def size_in_bytes(value: SSAValue) -> int:
    return prod(shape_of(value)) * dtype_of(value).itemsize


class Homes:
    """What a branch yields is written to its result, and so is each value that a loop carries."""

    def __init__(self, program: Program) -> None:
        self._shared: dict[SSAValue, SSAValue] = {}
        self.choices: dict[SSAValue, arith.SelectOp] = {}
        """The results that `branch-on-sizes` chooses between, each with its choice."""
        self.lifetimes: dict[SSAValue, Lifetime] = {}
        """In the order of their first use."""
        self._step = 0
        for op in program.steps:
            if type(op) is arith.SelectOp:
                self._add_choice(op)
            elif blocks := inner_blocks(op):
                self._add_regions(op, blocks)
        self._visit(program.main.body.block)

    def __getitem__(self, value: SSAValue) -> SSAValue:
        while (value := memory_of(value)) in self._shared:
            value = self._shared[value]
        return value

    def _add_choice(self, op: arith.SelectOp) -> None:
        sides = op.lhs, op.rhs
        if not isinstance(op.cond.owner, arith.CmpiOp) or not all(
            isinstance(each.owner, func.CallOp)
            and len(each.owner.results) == 1
            and each.has_one_use()
            for each in sides
        ):
            raise PassFailedException("main may only select by sizes between two kernels")
        self.choices |= dict.fromkeys(sides, op)
        self._shared |= dict.fromkeys(sides, op.result)

    def _add_regions(self, op: Operation, blocks: list[Block]) -> None:
        given = [block.last_op.operands for block in blocks if type(block.last_op) is scf.YieldOp]
        for values in (*given, *([op.operands] if type(op) is scf.WhileOp else [])):
            for value, result in zip(map(memory_of, values), op.results, strict=True):
                if isinstance(value.owner, func.CallOp | arith.SelectOp):
                    self._shared[value] = result
                elif not isinstance(value.owner, tensor.EmptyOp):
                    raise PassFailedException(
                        f"no kernel writes a value of {describe(op)}; run outline-kernels first"
                    )
        for block in blocks:
            self._shared.update(zip(block.args, op.results, strict=False))

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if type(op) is func.CallOp or type(op) is tensor.ExtractOp:
                self._touch(*op.operands[: 1 if type(op) is tensor.ExtractOp else None])
                self._touch(*op.results if type(op) is func.CallOp else ())
                self._step += 1
            elif type(op) is scf.IfOp:
                for inner in inner_blocks(op):
                    self._visit(inner)
            elif type(op) is scf.WhileOp:
                self._visit_loop(op)

    def _visit_loop(self, loop: scf.WhileOp) -> None:
        """What it reads from before it must last through all its steps."""
        self._touch(*loop.results)
        start = self._step = self._step + 1
        for inner in inner_blocks(loop):
            self._visit(inner)
        for each in self.lifetimes.values():
            if each.first < start <= each.last:
                each.last = self._step
        self._touch(*loop.results)
        self._step += 1

    def _touch(self, *values: SSAValue) -> None:
        for home in map(self.__getitem__, values):
            if home not in self.lifetimes:
                self.lifetimes[home] = Lifetime(size_in_bytes(home), self._step, self._step)
            self.lifetimes[home].last = self._step
