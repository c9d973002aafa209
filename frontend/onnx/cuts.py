"""Where to cut a graph that cannot be compiled whole."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import onnx

from qnnc.dialects.sizes import SizeNeeded
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.analysis import op_type_of, tensors_read, unsupported_ops
from qnnc.frontend.onnx.converters import CONVERTERS


class Refusals:
    """The nodes that cannot be imported. The import goes on around them, to find them all."""

    def __init__(
        self, nodes: Sequence[onnx.NodeProto], inputs: Iterable[str], outputs: Sequence[str]
    ) -> None:
        """`nodes` are in the order of running."""
        self._nodes, self._inputs, self._outputs = nodes, set(inputs), outputs
        self._unsupported_ops = unsupported_ops(nodes)
        self._first_reason: str | None = None
        self._lost: set[str] = set()
        self.empty_tensors: set[str] = set()
        """They cannot be outputs."""

    def __bool__(self) -> bool:
        return bool(self._unsupported_ops or self._first_reason)

    def rules_out(self, node: onnx.NodeProto) -> bool:
        """Whether a node's op is unknown, or it depends on a refused node. Ask in running order."""
        if op_type_of(node) in CONVERTERS and self._lost.isdisjoint(tensors_read(node)):
            return False
        self._lost.update(filter(None, node.output))
        return True

    @contextmanager
    def noting(self, node: onnx.NodeProto) -> Iterator[None]:
        try:
            yield
        except SizeNeeded:
            raise
        except UnsupportedError as reason:
            self._first_reason = self._first_reason or str(reason)
            self._lost.update(filter(None, node.output))

    @contextmanager
    def reported_first(self) -> Iterator[None]:
        """Fixing a size, say, is no use while a node is refused."""
        try:
            yield
        except ModelError:
            if self:
                raise self.error() from None
            raise

    def error(self) -> UnsupportedError:
        lines = list(filter(None, (self._unsupported_ops, self._first_reason)))
        if names := self._frontier():
            lines += [
                "to compile all that comes before, cut the graph with either of",
                f"  outputs={names}",
                f"  --output-names {shlex.join(names)}",
            ]
        return UnsupportedError("\n".join(lines))

    def _frontier(self) -> list[str]:
        """The tensors computed from the inputs that are outputs, or that a lost node reads."""
        variable, wanted = set(self._inputs), list(self._outputs)
        for node in self._nodes:
            if self.rules_out(node) or not self._lost.isdisjoint(node.output):
                wanted += tensors_read(node)
            elif not variable.isdisjoint(node.input):
                variable.update(filter(None, node.output))
        computed = variable - self._inputs - self.empty_tensors
        return [name for name in dict.fromkeys(wanted) if name in computed]
