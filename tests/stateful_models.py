"""Small graphs with a state."""

import numpy as np
from support import Graph

F32 = np.float32
STATE = {"state": "stateN"}


def _named(g, **outputs):
    for node in g.nodes:
        for names in (node.input, node.output):
            names[:] = [{v: k for k, v in outputs.items()}.get(name, name) for name in names]
    return g.model(*outputs)


def running_sum(batch="batch"):
    """It returns twice the sum of its inputs so far."""
    g = Graph()
    total = g.Add(g.input("input", (batch, 3), F32), g.input("state", (batch, 3), F32))
    return _named(g, stateN=total, twice=g.Add(total, total))


def counter():
    """Nothing ties its state to the batch of its input."""
    g = Graph()
    x, state = g.input("input", (None, 3), F32), g.input("state", (2, None), F32)
    return _named(g, y=g.Add(x, g.ReduceSum(state)), stateN=g.Add(state, F32(1)))


def decoder():
    """It looks tokens up in a table of ten, and returns the sum of its cache, and its step."""
    g = Graph()
    ids, step = g.input("ids", ("batch", "new"), np.int64), g.input("step", (), np.int32)
    past = g.input("past_key_values.0.key", ("batch", "past"), F32)
    present = g.Concat(past, g.Gather(np.arange(10, dtype=F32), ids), axis=1)
    total = g.ReduceSum(present, np.int64([1]), keepdims=0)
    return _named(g, **{"sums": total, "present.0.key": present, "next": g.Add(step, np.int32(1))})
