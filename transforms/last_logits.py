"""Leaving out the logits that generating does not need. They are a fifth of a prompt's work."""

from dataclasses import dataclass
from functools import partial

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed, sized_range, symbols_of, whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import Program, inherit_node
from qnnc.dialects.tensors import Shape, dtype_of, shape_of, tensor_type
from qnnc.transforms.folding import insert_folded
from qnnc.transforms.rewriting import rebuilt
from qnnc.transforms.worklist import apply_rules

_Product = nn.DenseOp | qnn.DenseOp | qnn.PackedDenseOp
_Elementwise = nn.UnaryOp | nn.BinaryOp | nn.CastOp | nn.BiasAddOp | qnn.DequantizeOp


@dataclass(frozen=True)
class KeepLastLogits(ModulePass):
    """Give only the last token's row of the output `logits`, and spare its product the others.

    That row keeps its bits. This changes the signature, so it runs only if the user asks for it.
    """

    name = "keep-last-logits"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        names, end = program.output_names, program.steps[-1]
        if program.stage != "qnn" or program.padded_axes:
            raise PassFailedException(f"{self.name} needs the qnn stage, and no padded output")
        index = names.index("logits") if "logits" in names else None
        if index is None or len(shape := shape_of(end.operands[index])) != 3:
            raise PassFailedException("a decoder's graph must have 'logits', with 3 axes")
        if shape[1] != 1:
            end.operands[index] = _LastToken(*shape[:2]).of(end.operands[index], end)
            program.main.update_function_type()
            apply_rules(op, [])  # erases what no output needs


@dataclass(frozen=True)
class _LastToken:
    batch: int
    tokens: int

    def of(self, value: SSAValue, reader: Operation) -> SSAValue:
        """From the last tokens alone, as far back as a product, where each op works by token."""
        op, shape = value.owner, self._narrowed(value)
        assert shape is not None
        # Only a symbol tells the tokens' axis from another that is as long.
        if is_fixed(self.tokens) or not value.has_one_use() or isinstance(reader, _Product):
            return self._sliced(value, reader)
        if isinstance(op, nn.IfOp) and symbols_of(*shape_of(value)).isdisjoint(op.defined):
            index = op.results.index(value)
            for end in filter(None, (region.block.last_op for region in op.regions)):
                end.operands[index] = self.of(end.operands[index], end)
            return Rewriter.replace_value_with_new_type(value, tensor_type(shape, dtype_of(value)))
        if isinstance(op, nn.ReshapeOp) and self._narrowed(op.input) is not None:
            return _insert(op, nn.ReshapeOp(self.of(op.input, op), shape))
        if isinstance(op, _Product | _Elementwise) and self._is_by_token(op):
            operands = [self.of(n, op) if self._has_tokens(n) else n for n in op.operands]
            return _insert(op, rebuilt(op, operands, shape, dtype_of(value)))
        return self._sliced(value, reader)

    def _narrowed(self, value: SSAValue) -> Shape | None:
        """Its shape for one token, if it starts with the batch and the tokens, apart or joined."""
        shape = shape_of(value)
        if shape[:2] == (self.batch, self.tokens):
            return self.batch, 1, *shape[2:]
        return (self.batch, *shape[1:]) if shape[:1] == (self.batch * self.tokens,) else None

    def _has_tokens(self, value: SSAValue) -> bool:
        return not symbols_of(*shape_of(value)).isdisjoint(symbols_of(self.tokens))

    def _is_by_token(self, op: TensorOp) -> bool:
        rows = shape_of(op.result)[:-1]
        operands = filter(self._has_tokens, op.operands)
        return all(shape_of(n)[:-1] == rows and is_fixed(*shape_of(n)[-1:]) for n in operands)

    def _sliced(self, value: SSAValue, reader: Operation) -> SSAValue:
        shape, insert = self._narrowed(value) or (), partial(_insert, reader)
        rest = shape[1 + (shape_of(value)[:2] == (self.batch, self.tokens)) :]
        ranges = whole_range(self.batch), sized_range(self.tokens - 1, 1), *map(whole_range, rest)
        apart = insert(nn.ReshapeOp(value, (self.batch, self.tokens, *rest)))
        return insert(nn.ReshapeOp(insert(nn.SliceOp(apart, ranges)), shape))


def _insert(place: Operation, op: TensorOp) -> SSAValue:
    inherit_node(op, place)
    return insert_folded(Builder(InsertPoint.before(place)), op)
