"""Passes that work on one kernel at a time.

A compile takes each kernel through all of them before it starts the next, so that LLVM can work on
the finished ones meanwhile. The module ends up as if each pass had run by itself.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.dialects.program import Program
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.threads import code_of
from qnnc.lowering.stages import commit_to_target, require_tasks


class StreamingPass(ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.check(program := Program(op))
        deque(self.stream(program, program.kernels), maxlen=0)

    @abstractmethod
    def check(self, program: Program) -> None:
        """That the passes before it have run."""

    @abstractmethod
    def stream(self, program: Program, kernels: Iterable[func.FuncOp]) -> Iterator[Operation]:
        """Yields what each kernel becomes, and then does what is left of the module."""


class KernelPass(StreamingPass):
    """Rewrites each kernel in place, once it has its tasks. A subroutine precedes its callers."""

    def check(self, program: Program) -> None:
        require_tasks(program, self)

    def stream(self, program: Program, kernels: Iterable[func.FuncOp]) -> Iterator[Operation]:
        target, defined = commit_to_target(program), set[str]()
        for function in kernels:
            self.rewrite(function, code := code_of(function, target))
            for name, define in code.subroutines.items():
                if name not in defined:
                    Rewriter.insert_op(subroutine := define(), InsertPoint.before(function))
                    yield subroutine
            # What an earlier pass has defined comes through here as a kernel does.
            defined |= {function.sym_name.data, *code.subroutines}
            yield function

    @abstractmethod
    def rewrite(self, function: func.FuncOp, code: Code) -> None: ...
