"""The shortcuts touch xDSL's private fields, so each is held against xDSL's own way."""

import pickle
import weakref
from copy import deepcopy

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, i32
from xdsl.ir import Block
from xdsl.parser import Parser

from qnnc.dialects.shortcuts import append, copy, create, discard, nested_ops
from qnnc.dialects.tensors import dense_attribute, tensor_type
from qnnc.frontend import text
from qnnc.garbage import without_garbage_collection

LOOPS = """
func.func @main(%n: index, %c: i1) -> index {
  %one = arith.constant 1 : index
  %sum = scf.for %i = %one to %n step %one iter_args(%t = %one) -> (index) {
    scf.if %c {
      %unused = arith.muli %i, %n : index
    }
    %next = arith.addi %t, %i {note = "kept"} : index
    scf.yield %next : index
  }
  func.return %sum : index
}
"""


@pytest.fixture
def function():
    return Parser(text.create_context(), LOOPS).parse_op()


def test_a_created_op_has_its_uses_and_its_defaults():
    ours, theirs = Block(arg_types=[i32]), Block(arg_types=[i32])
    total = append(ours, create(arith.AddiOp, ours.args * 2, [i32]))
    append(ours, create(arith.MuliOp, [total, *ours.args], [i32]))
    theirs.add_op(add := arith.AddiOp(*theirs.args, *theirs.args))
    theirs.add_op(arith.MuliOp(add, *theirs.args))
    assert ours.is_structurally_equivalent(theirs)
    assert [op.name for op in reversed(ours.ops)] == ["arith.muli", "arith.addi"]
    assert [use.index for use in ours.args[0].uses] == [use.index for use in theirs.args[0].uses]


def test_a_copy_is_a_clone(function):
    copied = copy(function, {})
    copied.verify()
    assert copied.is_structurally_equivalent(function)
    assert nested_ops(copied) == list(copied.walk())


def test_a_discarded_op_leaves_no_uses_and_needs_no_collection(function):
    one, loop, returned = function.body.ops
    returned.operands = one.results
    inner = [*map(weakref.ref, loop.walk())]
    with without_garbage_collection():
        discard(loop)
        del loop
        assert [each() for each in inner] == [None] * 6
    function.verify()
    assert [each.first_use for each in function.args] == [None, None]
    assert one.result.has_one_use()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_dense_attribute_equals_a_checked_one(is_shared):
    array = np.arange(6, dtype=np.int16)
    expected = DenseIntOrFPElementsAttr(tensor_type([6], np.int16), BytesAttr(array.tobytes()))
    assert dense_attribute(array, is_shared) == expected
    assert str(dense_attribute(array, is_shared)) == str(expected)
    assert hash(dense_attribute(array, is_shared)) == hash(expected)
    assert deepcopy(dense_attribute(array, is_shared)) == expected
    assert pickle.loads(pickle.dumps(dense_attribute(array, is_shared))) == expected
