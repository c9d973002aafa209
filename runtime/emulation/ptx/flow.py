"""The order in which a kernel's instructions take turns, so that threads meet again as on a GPU.

The text's order would not do: LLVM may put the end of a loop's body before its start, and threads
that skip to there would be a turn ahead of their warp.
"""

from collections import Counter
from heapq import heappop, heappush

from qnnc.runtime.emulation.ptx.syntax import Kernel


def running_order(kernel: Kernel) -> list[int]:
    """Each that can be reached follows all that lead to it in one turn, and else the text."""
    onward = _without_back_edges(kernel)
    waiting = Counter(each for successors in onward.values() for each in successors)
    order, ready = list[int](), [0]
    while ready:
        order.append(position := heappop(ready))
        for each in onward[position]:
            waiting[each] -= 1
            if not waiting[each]:
                heappush(ready, each)
    return order


def _without_back_edges(kernel: Kernel) -> dict[int, list[int]]:
    onward, path = {0: list[int]()}, {0: iter(_successors(kernel, 0))}
    while path:
        position, rest = next(reversed(path.items()))
        if (successor := next(rest, None)) is None:
            del path[position]
        elif successor not in path:
            onward[position].append(successor)
            if successor not in onward:
                onward[successor], path[successor] = [], iter(_successors(kernel, successor))
    return onward


def _successors(kernel: Kernel, position: int) -> list[int]:
    if position == len(kernel.instructions):
        return []
    instruction = kernel.instructions[position]
    if instruction.opcode == "brx":
        labels = kernel.branch_targets[instruction.operands[1]]
    elif instruction.opcode in ("bra", "ret", "exit"):
        labels = instruction.operands
    else:
        return [position + 1]
    return [kernel.labels[each] for each in labels] + [position + 1] * bool(instruction.guard)
