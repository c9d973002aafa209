"""The inputs of a step, for any of the tests' decoders."""

import numpy as np
from optimum_decoders import WIDTH

STATES = np.random.default_rng(0).standard_normal((2, 7, WIDTH), np.float32)


def inputs_for(runner, start, end, batch=2):
    positions = np.arange(start, end) + np.zeros((batch, 1), int)
    known = {
        "input_ids": (positions * 7 + np.arange(batch)[:, None]) % 19,
        "attention_mask": np.ones((batch, end), np.int64),
        "position_ids": positions,
        "encoder_hidden_states": STATES,
        "encoder_attention_mask": np.arange(7) < [[7], [4]],
        "use_cache_branch": np.array([start > 0]),
    }
    return {spec.name: known[spec.name] for spec in runner.inputs if spec.name in known}


def feed(stream, start, end):
    return stream.run(inputs_for(stream, start, end))[0]
