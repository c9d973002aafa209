"""ONNX graphs that branch, loop, recur or decide sizes, each with inputs for several runs."""

import numpy as np
from support import Graph

GRAPHS = {}
LOOP = ("int64", ()), ("bool", ())
LAST = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def graph(runs, shape=("n", 4), name=None, **others):
    """Registers `write(g, x, ...)`. A run is `x` or a tuple, and `others` are (shape, dtype)."""

    def register(write):
        def build():
            g = Graph()
            names = [g.input("x", shape, "float32")]
            names += [g.input(key, *each) for key, each in others.items()]
            given = (each if isinstance(each, tuple) else (each,) for each in runs)
            feeds = [dict(zip(names, map(np.asarray, each), strict=True)) for each in given]
            return g.model(*write(g, *names)), feeds

        GRAPHS[name or write.__name__] = build
        return write

    return register


SIGNS = [floats(5, 4), -abs(floats(3, 4)), abs(floats(1, 4)), floats(70, 4)]
COUNTED = [(floats(6, 4), ints(k)) for k in (3, 0, 6, 40, 1)]
COUNT = {"k": ((1,), "int64")}


def _is_positive(g, x):
    return g.Greater(g.ReduceSum(x, keepdims=0), np.float32(0))


def _positive_rows(g, x):
    return g.Compress(x, g.Greater(g.Gather(x, np.int64(0), axis=1), np.float32(0)), axis=0)


@graph(SIGNS)
def branches_of_one_shape(g, x):
    shared = g.Relu(x)
    return g.If(
        _is_positive(g, x),
        then_branch=g.subgraph(lambda g: [g.MatMul(shared, floats(4, 3)), shared, shared]),
        else_branch=g.subgraph(lambda g: [g.MatMul(x, floats(4, 3, seed=1)), x, g.Neg(x)]),
        outputs=3,
    )


@graph(SIGNS)
def branches_of_other_shapes(g, x):
    chosen = g.If(
        _is_positive(g, x),
        then_branch=g.subgraph(lambda g: [g.Concat(g.Relu(x), x, axis=0)]),
        else_branch=g.subgraph(lambda g: [_positive_rows(g, x)]),
    )
    return g.Sigmoid(chosen), g.ReduceSum(chosen, ints(0))


@graph([floats(1, 4), floats(7, 4)])
def branch_that_needs_rows(g, x):
    is_long = g.Greater(g.Size(x), np.int64(20))
    long = g.subgraph(lambda g: [g.Gather(x, np.int64(5))])
    return [g.If(is_long, then_branch=long, else_branch=g.subgraph(lambda g: [floats(4)]))]


@graph(COUNTED, **COUNT)
def counted_loop(g, x, k):
    def step(g, i, goes_on, a, b):
        total = g.Add(a, g.Mul(b, g.Cast(i, to=1)))
        return goes_on, b, g.Tanh(total), g.ReduceSum(total, ints(0), keepdims=0), a

    body = g.subgraph(step, *LOOP, "float32", "float32")
    first, second, sums, _ = g.Loop(k, None, x, g.Neg(x), body=body, outputs=4)
    return first, second, g.Reshape(sums, ints(-1, 4))  # ONNX Runtime gives no rows one axis


@graph([floats(2, 4), 1000 * floats(3, 4), floats(1, 4) / 1e9])
def conditional_loop(g, x):
    def is_small(g, value):
        return g.Less(g.ReduceMax(g.Abs(value), keepdims=0), np.float32(100))

    def step(g, i, goes_on, value):
        doubled = g.Add(value, value)
        return is_small(g, doubled), doubled

    return [g.Loop(np.int64(LAST), is_small(g, x), x, body=g.subgraph(step, *LOOP, "float32"))]


@graph([floats(2, 4), floats(1, 4) / 1e9])
def rows_until_done(g, x):
    def step(g, i, goes_on, value):
        largest = g.ReduceMax(g.Abs(value), keepdims=0)
        return g.Less(largest, np.float32(100)), g.Add(value, value), value, i

    body = g.subgraph(step, *LOOP, "float32")
    last, rows, steps = g.Loop(None, np.True_, x, body=body, outputs=3)
    return last, g.Neg(rows), steps


@graph([floats(3, 16), floats(1, 16)], shape=("n", 16))
def delayed_rows(g, x):
    """The first value is overwritten before the second takes its old one."""

    def step(g, i, goes_on, now, before):
        return goes_on, g.Sub(now, before), now

    body = g.subgraph(step, *LOOP, "float32", "float32")
    return g.Loop(np.int64(3), None, x, g.Abs(x), body=body, outputs=2)


@graph(SIGNS)
def growing_cache(g, x):
    def step(g, i, goes_on, cache, total):
        cache = g.Concat(
            cache,
            g.Slice(x, *[g.Unsqueeze(n, ints(0)) for n in (i, g.Add(i, np.int64(1)))]),
            axis=0,
        )
        weights = g.Softmax(g.MatMul(cache, g.Gather(x, i)))
        return goes_on, cache, g.Add(total, g.MatMul(weights, cache))

    body, count = g.subgraph(step, *LOOP, "float32", "float32"), g.Shape(x, end=1)
    return g.Loop(count, None, floats(0, 4), floats(4), body=body, outputs=2)


@graph(SIGNS[:3])
def loops_within_loops(g, x):
    def inner(g, j, goes_on, total):
        added = g.subgraph(lambda g: [g.Add(total, g.Gather(x, j))])
        kept = g.subgraph(lambda g: [total])
        return goes_on, g.If(_is_positive(g, g.Gather(x, j)), then_branch=added, else_branch=kept)

    def outer(g, i, goes_on, total):
        total = g.Loop(i, None, total, body=g.subgraph(inner, *LOOP, "float32"))
        return goes_on, total, total

    body = g.subgraph(outer, *LOOP, "float32")
    return g.Loop(g.Shape(x, end=1), None, floats(4), body=body, outputs=2)


@graph(SIGNS)
def scan_both_ways(g, x):
    def step(g, state, first, second):
        state = g.Add(g.Mul(state, np.float32(0.5)), g.Mul(first, second))
        return state, state, g.Neg(first)

    return g.Scan(
        floats(4),
        x,
        g.Transpose(x),
        body=g.subgraph(step, *["float32"] * 3),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[1, 0],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
        outputs=3,
    )


@graph(SIGNS)
def masked_update(g, x):
    places = g.Transpose(g.NonZero(g.Greater(x, np.float32(0))))
    return places, g.ScatterND(x, places, g.Sqrt(g.GatherND(x, places)))


@graph(SIGNS)
def layers_on_chosen_rows(g, x):
    rows = g.Softmax(g.MatMul(_positive_rows(g, x), floats(4, 24)))
    padded = g.Pad(rows, ints(1, 0, 2, 0))
    signal = g.Conv(g.Unsqueeze(g.Transpose(padded), ints(0)), floats(16, 24, 3))
    scores = g.MatMul(rows, g.Transpose(rows))
    return signal, g.MatMul(scores, rows), g.ReduceMax(padded, ints(0)), g.ReduceSum(scores)


@graph(
    [(floats(6, 4), ints(a, b)) for a, b in [(1, 4), (4, 1), (-2, 99), (-99, -1), (6, 6)]],
    k=((2,), "int64"),
)
def slices_at_data(g, x, k):
    start, end = g.Split(k, num_outputs=2, outputs=2)
    forward, backward = (g.Slice(x, start, end, ints(0), ints(step)) for step in (2, -1))
    tail = g.Slice(forward, ints(1), ints(LAST))
    return forward, backward, tail, g.Slice(backward, ints(-1), ints(-LAST), ints(0), ints(-1))


@graph([(floats(6, 4), ints(*k)) for k in [(2, 12), (0, -1), (-1, 3), (24, 1)]], k=((2,), "int64"))
def reshape_to_data(g, x, k):
    return g.ReduceSum(g.Reshape(x, k), ints(1)), g.Reshape(g.Reshape(x, k), ints(-1, 2))


@graph(COUNTED, **COUNT)
def shapes_from_data(g, x, k):
    wide = g.Expand(g.Unsqueeze(x, ints(0)), g.Concat(k, ints(1, 1), axis=0))
    zeros = g.ConstantOfShape(g.Concat(k, g.Shape(x), axis=0))
    counted = g.Range(np.int64(2), g.Squeeze(k), np.int64(3))
    halves = g.Range(g.Cast(g.Squeeze(k), to=1), np.float32(2), np.float32(-0.5))
    padded = g.Pad(x, g.Concat(k, ints(0, 1), k, axis=0))
    return g.Add(wide, zeros), counted, halves, g.Tile(x, g.Concat(k, ints(2), axis=0)), padded


@graph(SIGNS)
def best_of_chosen_rows(g, x):
    rows = _positive_rows(g, x)
    return g.TopK(rows, g.Min(g.Shape(rows, end=1), ints(3)), axis=0, outputs=2)


@graph(
    [(floats(n, 4), floats(m, 4)) for n, m in [(2, 3), (1, 0), (5, 40)]], past=(("m", 4), "float32")
)
def cache_that_starts_empty(g, x, past):
    present = g.Concat(past, x, axis=0)
    return present, g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(present))), present)


@graph([floats(3, 4)], shape=(3, 4))
def empty_output(g, x):
    return g.Slice(x, ints(2), ints(1)), g.Relu(x)


def _recurrent(name, op_type, gates, ways=1, optional="", lengths=False, **attributes):
    units, states = 5, 1 + (op_type == "LSTM")
    sizes = [(4, 3), (1, 1), (9, 2)]
    runs = [(floats(t, b, 6), np.int32([t, 1, t // 2][:b])) for t, b in sizes]
    if ways == 2:
        attributes["direction"] = "bidirectional"

    @graph(runs, ("steps", "batch", 6), name, lengths=(("batch",), "int32"))
    def write(g, x, given_lengths):
        weights = (floats(ways, gates * units, size) / 2 for size in (6, units))
        shape = g.Concat(ints(ways), g.Shape(x, start=1, end=2), ints(units), axis=0)
        operands = [
            floats(ways, 2 * gates * units) if "b" in optional else None,
            given_lengths if lengths else None,
            *(
                g.Expand(floats(ways, 1, units, seed=n), shape) if "h" in optional else None
                for n in range(states)
            ),
            *[floats(ways, 3 * units)] * ("p" in optional),
        ]
        layer = getattr(g, op_type)
        return layer(x, *weights, *operands, hidden_size=units, outputs=1 + states, **attributes)


_recurrent("lstm", "LSTM", 4, optional="b")
_recurrent("lstm_with_all", "LSTM", 4, 2, "bhp", lengths=True, clip=1.5)
_recurrent("lstm_coupled", "LSTM", 4, direction="reverse", input_forget=1)
_recurrent("gru", "GRU", 3, 2, "bh", lengths=True)
_recurrent("gru_of_pytorch", "GRU", 3, optional="b", linear_before_reset=1)
_recurrent(
    "rnn",
    "RNN",
    1,
    2,
    "bh",
    activations=["LeakyRelu", "ScaledTanh"],
    activation_alpha=[0.1, 0.7],
    activation_beta=[0.5, 0.5],
)


@graph([floats(4, 3, 6), floats(9, 1, 6)], ("steps", "batch", 6))
def lstm_in_integers(g, x):
    random, units = np.random.default_rng(0), 5
    weights = [random.integers(-64, 64, (2, size, 4 * units), np.int8) for size in (6, units)]
    by_column = abs(floats(2, 4 * units)) / 99, np.zeros((2, 4 * units), np.int8)
    parameters = *by_column, np.float32([0.01, 0.02]), np.int8([0, 0])
    return g.DynamicQuantizeLSTM(
        *(x, *weights, floats(2, 8 * units), None, None, None, None, *parameters),
        hidden_size=units,
        direction="bidirectional",
        domain="com.microsoft",
        outputs=3,
    )
