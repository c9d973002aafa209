"""A model with float islands and symbolic sizes gives the same bits on every CPU."""

from functools import cache

import pytest
from runnable import compile_runnable
from support import assert_same_bits
from test_symbolic import encoder, tokens

import qnnc
from qnnc.codegen.targets import TARGETS

INPUTS = [tokens(2, 19), tokens(1, 40)]


@cache
def on_the_baseline():
    model = qnnc.compile(encoder(), "generic")
    return [model.run(inputs) for inputs in INPUTS]


@pytest.mark.parametrize("target", [name for name in TARGETS if name.startswith(("x86", "arm"))])
def test_an_attention_block(target):
    model = compile_runnable(encoder(), target)
    for inputs, expected in zip(INPUTS, on_the_baseline(), strict=True):
        assert_same_bits(model.run(inputs), expected)
