"""Finding the first pass that changes a model's result: `qopt --check-each`.

Some passes may move a float's last digits, or a near-tie by one step, and a deep model amplifies
that. So where the outputs differ, the module is evaluated once more, and each tensor that is that
close to one from before the pass is replaced by it. Each op then has equal inputs on both sides.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from qnnc.dialects import qnn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array, constant_value
from qnnc.dialects.verification import brief
from qnnc.errors import ModelError, QnncError
from qnnc.lowering.to_linalg import ConvertQnnToLinalg
from qnnc.tools.samples import split_samples
from qnnc.tools.tolerance import FLOAT_TOLERANCE, differing
from qnnc.tools.traced_model import Seen, TracedModel
from qnnc.transforms.legalize_bias import LegalizeBias
from qnnc.transforms.to_integer import FakeQuantizationToInteger

_MOVE_NEAR_TIES = (FakeQuantizationToInteger, LegalizeBias)
_GLANCE = 256
"""How many values rule out most candidates."""


class PassCheck:
    """Follows one module through its passes, on the first sample of `arrays`."""

    def __init__(self, module: ModuleOp, arrays: Mapping[str, Array]) -> None:
        self._program = Program(module)
        if not self._program.is_on_tensors:
            raise ModelError("--check-each needs a module on tensors: the qnn or the linalg stage")
        model = TracedModel(self._program)
        self._inputs = split_samples(model, dict(arrays))[0]
        self._before = model.trace(self._inputs)
        self._had_float_functions = _has_float_functions(self._program)

    def after(self, finished: ModulePass) -> str | None:
        """What the pass did to the result, if it left tensors. Raises if it changed too much."""
        if not self._program.is_on_tensors:
            return None
        name, before = finished.name, self._before
        try:
            model = TracedModel(self._program)
            self._before = model.trace(self._inputs)
        except (QnncError, DiagnosticException) as error:
            raise ModelError(f"cannot evaluate the module after {name}: {brief(error)}") from None
        is_lowering = isinstance(finished, ConvertQnnToLinalg) and self._had_float_functions
        steps = int(isinstance(finished, _MOVE_NEAR_TIES) or is_lowering)
        self._had_float_functions = _has_float_functions(self._program)

        names = [spec.name for spec in model.outputs]
        if (change := _first_change(names, before.outputs, self._before.outputs)) is None:
            return "same bits"
        snap = _Snap(before.tensors, steps)
        if _first_change(names, before.outputs, model.trace(self._inputs, snap).outputs):
            raise ModelError(f"{name} changes the result: {change}")
        return f"rounds differently in {snap.summary()}; {change}"


def _has_float_functions(program: Program) -> bool:
    """A table op with run-time parameters is lowered to a float function, and a quantize."""
    tables = (op for op in program.steps if isinstance(op, qnn.TableOp))
    return any(constant_value(each) is None for op in tables for each in op.parameters())


def _first_change(names: Sequence[str], old: Sequence[Array], new: Sequence[Array]) -> str | None:
    if len(old) != len(new):
        return f"the model has {len(new)} outputs, not {len(old)}"
    for name, expected, actual in zip(names, old, new, strict=True):
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return (
                f"{name!r} is {actual.dtype} of shape {actual.shape}, "
                f"not {expected.dtype} of shape {expected.shape}"
            )
        if (differs := differing(actual, expected)).any():
            distance = np.where(differs, _distance(actual, expected), -1)
            index = tuple(map(int, np.unravel_index(np.argmax(distance), distance.shape)))
            return (
                f"{differs.sum():,} of {differs.size:,} values of {name!r} differ, "
                f"most at {index}: {actual[index]!s}, not {expected[index]!s}"
            )
    return None


def _distance(actual: Array, expected: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where(actual == expected, 0, abs(actual.astype(np.float64) - expected))


class _Snap:
    """Replaces a tensor by the closest earlier one, if that is within the tolerance."""

    def __init__(self, earlier: Sequence[Seen], steps: int) -> None:
        self._near_ties, self._floats = 0, 0
        self._earlier: defaultdict[object, list[tuple[Array, float]]] = defaultdict(list)
        """By size and turn, each with a distance that no value may pass."""
        self._unchanged = {hash(each.tobytes()) for each, _ in earlier}
        for each, turn in earlier:
            alike = self._earlier[each.size, each.itemsize, turn]
            if each.dtype.kind == "f":
                share = max(FLOAT_TOLERANCE, float(np.finfo(each.dtype).eps))
                limit = share * float(np.fmax.reduce(abs(each), None, initial=0))
                alike.append((each.ravel(), limit))
            elif steps and each.dtype.kind != "b":
                alike.append((each.ravel(), steps))

    def __call__(self, seen: Seen) -> Array:
        tensor, turn = seen
        if hash(tensor.tobytes()) in self._unchanged:
            return tensor
        best, least, flat = None, np.inf, tensor.ravel()
        glance = slice(0, None, flat.size // _GLANCE | 1)
        for earlier, limit in self._earlier[tensor.size, tensor.itemsize, turn]:
            # Below the qnn stage integers are signless, and a float16 is its bits.
            if (earlier.dtype.kind == "f") != (tensor.dtype.kind == "f") and tensor.itemsize != 2:
                continue
            ours = flat.view(earlier.dtype)
            if (_distance(ours[glance], earlier[glance]) > limit).any():
                continue
            distance = _distance(ours, earlier)
            if earlier.dtype.kind == "f":
                is_close = not differing(ours, earlier, FLOAT_TOLERANCE).any()
            else:
                is_close = distance.max() <= limit
            if is_close and (total := np.nansum(distance)) < least:
                best, least = earlier, total
        if best is None:
            return tensor
        if best.dtype.kind == "f":
            self._floats += bool(least)
        else:
            self._near_ties += int(least)
        return best.view(tensor.dtype).reshape(tensor.shape)

    def summary(self) -> str:
        counts = {"near-tie(s)": self._near_ties, "float tensor(s)": self._floats}
        return " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
