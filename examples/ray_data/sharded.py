"""Quantizing and scoring over a Ray data set whose rows have an `image`."""

import pickle
import sys
from functools import reduce

import numpy as np
import onnx
from ray import cloudpickle
from ray.data import ActorPoolStrategy, Dataset

import qnnc

SHARD, BATCH = 100, 64

Batch = dict[str, np.ndarray]

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the workers lack this file


def calibrate_shard(shard: Batch, model: onnx.ModelProto) -> dict[str, list[bytes]]:
    # Ray gives each task one CPU, so each model gets one thread.
    statistics = qnnc.calibrate(model, {"image": shard["image"]}, threads=1)
    return {"statistics": [pickle.dumps(statistics)]}


def quantize(model: onnx.ModelProto, data: Dataset) -> onnx.ModelProto:
    rows = data.map_batches(calibrate_shard, fn_args=[model], batch_size=SHARD).iter_rows()
    shards = (pickle.loads(row["statistics"]) for row in rows)
    return qnnc.quantize(model, reduce(lambda merged, shard: merged.merge(shard), shards))


class Scorer:
    def __init__(self, model: onnx.ModelProto) -> None:
        # A compiled model pickles too. Compiling here lets the machines differ in their CPUs.
        self.model = qnnc.compile(model, threads=1)

    def __call__(self, batch: Batch) -> Batch:
        (logits,) = self.model.run(batch["image"])
        return batch | {"logits": logits}


def score(model: onnx.ModelProto, data: Dataset, workers: int) -> Dataset:
    pool = ActorPoolStrategy(min_size=1, max_size=workers)
    return data.map_batches(
        Scorer, fn_constructor_args=[model], batch_size=BATCH, compute=pool, num_cpus=1
    )
