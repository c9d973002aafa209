"""A builder that carries inputs and expected values, and formulas for those."""

import numpy as np
from support import assert_same_bits, random_array

import qnnc


class Checks(qnnc.Builder):
    """Collects many results in one module, because compiling takes most of a test's time."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.feeds, self.results, self.expected = {}, [], []

    def given(self, values, dtype=None):
        """An input that will hold `values`. A constant would be folded."""
        name, values = f"input{len(self.feeds)}", np.asarray(values, dtype)
        self.feeds[name] = values
        return self.input(name, values.shape, values.dtype)

    def draw(self, shape, dtype):
        """Random values that include the type's two extremes."""
        values = random_array(self.random, shape, dtype)
        if values.size > 1 and values.dtype.kind != "f":
            values.flat[0], values.flat[-1] = np.iinfo(dtype).min, np.iinfo(dtype).max
        return values

    def expect(self, result, expected):
        self.results.append(result)
        self.expected.append(np.asarray(expected))

    def run(self, target, results):
        model = qnnc.compile(
            self.build(*results), target, threads=2, rewrites=target != "reference"
        )
        return model.run(self.feeds)

    def check(self, target):
        outputs = self.run(target, self.results)
        for index, (actual, expected) in enumerate(zip(outputs, self.expected, strict=True)):
            assert actual.shape == expected.shape, f"result {index}"
            np.testing.assert_array_equal(actual, expected, f"result {index}")
        return outputs

    def check_against_reference(self, target, *results):
        assert_same_bits(self.run(target, results), self.run("reference", results))


def scales(input_scale, input_zero_point, output_scale, output_zero_point):
    return {
        "input_scale": input_scale,
        "input_zero_point": input_zero_point,
        "output_scale": output_scale,
        "output_zero_point": output_zero_point,
    }


def stored(steps, zero_point, dtype):
    limits = np.iinfo(dtype)
    rounded = np.rint(np.nan_to_num(np.asarray(steps, np.float64), nan=0))
    return np.clip(rounded + zero_point, limits.min, limits.max).astype(dtype)
