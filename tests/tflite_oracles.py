"""Running a TFLite model on Google's own interpreters. Each takes the runs' inputs in turn."""

import atexit
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing import get_context

_ARENA_BYTES = 2**26


def litert_interpreter(data, kernels="BUILTIN_REF"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    return Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType[kernels])


def litert(data, *runs, kernels="BUILTIN_REF"):
    interpreter, results = litert_interpreter(data, kernels), []
    for inputs in runs:
        details = interpreter.get_input_details()
        pairs = list(zip(details, inputs, strict=True))
        if not results or any(tuple(each["shape"]) != array.shape for each, array in pairs):
            for each, array in pairs:
                interpreter.resize_tensor_input(each["index"], array.shape)
            interpreter.allocate_tensors()
        for each, array in pairs:
            interpreter.set_tensor(each["index"], array)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([interpreter.get_tensor(each["index"]) for each in outputs])
    return results


def micro(data, *runs):
    """In a child process, because it aborts on what it does not like."""
    try:
        return _child().submit(_run_micro, data, runs).result()
    except BrokenProcessPool:
        _child.cache_clear()
        raise


@cache
def _child():
    pool = ProcessPoolExecutor(1, get_context("spawn"))
    atexit.register(pool.shutdown)
    return pool


def _run_micro(data, runs):
    import tflite
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    count = tflite.Model.GetRootAs(data).Subgraphs(0).OutputsLength()
    interpreter, results = Interpreter.from_bytes(data, arena_size=_ARENA_BYTES), []
    for inputs in runs:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([interpreter.get_output(index).copy() for index in range(count)])
    return results
