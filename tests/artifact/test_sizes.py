"""The algebra of symbolic sizes, held against integers."""

import operator
import random
from fractions import Fraction

import pytest

import qnnc
from qnnc.artifact.sizes import (
    SizeNeeded,
    bounds,
    evaluate,
    parse_size,
    spell_condition,
    symbol,
    unit_of,
)
from qnnc.artifact.upper_bounds import upper_bound, whole_units

N, M = symbol("n"), symbol("m")


def random_formula(rng, depth):
    """A function of two sizes, which may be symbols or integers."""
    if depth == 0:
        constant = rng.randint(-9, 9)
        return rng.choice([lambda n, m: n, lambda n, m: m, lambda n, m: constant])
    lhs, rhs = random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth))
    op = rng.choice([operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod])
    if op in (operator.floordiv, operator.mod):
        divisor = rng.choice([-3, 1, 2, 4, 6, 16])
        return lambda n, m: op(lhs(n, m), divisor)
    return lambda n, m: op(lhs(n, m), rhs(n, m))


def test_arithmetic_bounds_and_text_agree_with_integers():
    rng = random.Random(0)
    for _ in range(500):
        formula = random_formula(rng, 4)
        size = formula(N, M)
        assert parse_size(str(size)) == size == parse_size(spell_condition(size))
        low, high = bounds(size)
        for n, m in [(1, 1), (2, 7), (16, 5), (1001, 48)]:
            assert low <= evaluate(size, {"n": n, "m": m}) == formula(n, m) <= high


def test_an_upper_bound_holds_for_each_of_its_sizes():
    rng = random.Random(1)
    for _ in range(300):
        sizes = [random_formula(rng, 3)(N, M) for _ in range(2)]
        most = whole_units(upper_bound(sizes[0]) | upper_bound(sizes[1]))
        for values in ({"n": n, "m": m} for n, m in [(1, 1), (2, 7), (16, 5), (1001, 48)]):
            assert all(evaluate(each, values) <= evaluate(most, values) for each in sizes)


def test_nested_quotients_collapse_and_remainders_are_bounded():
    assert ((N + 1) // 2 + 1) // 2 == (N + 3) // 4
    assert N + (7 - N % 7) % 7 == (N + 6) // 7 * 7
    assert bounds(N % 8) == (0, 7)


def test_what_is_constant_is_an_int():
    assert type(N + 3 - N) is type(384 * N * M // (M * N)) is type(32 * N % 16) is int


def test_exact_division():
    assert 8 * N * (M + 1) // (2 * M + 2) == 4 * N
    assert unit_of(12 * N * M + 8 * N) == (4, 3 * N * M + 2 * N)


def test_an_order_that_holds_for_all_inputs_is_known():
    assert N > 0 and N >= 1 and not N < 1 and N < 2**31 and max(N, 1) == N


@pytest.mark.parametrize(
    "question",
    [
        lambda: N > 1,
        lambda: N < M,
        lambda: range(N),
        lambda: N * 0.5,
        lambda: Fraction(4, N),
        lambda: 12 // N,
        lambda: (N + 1) % M,
    ],
)
def test_a_question_that_depends_on_the_inputs_names_the_symbol(question):
    with pytest.raises(SizeNeeded, match="'n'") as caught:
        question()
    assert "n" in caught.value.symbols


@pytest.mark.parametrize("name", ["batch size", "a + 1", "if", "größe", "'", "1", "os.exit()"])
def test_a_name_stays_text(name):
    size = parse_size(str(2 * symbol(name)))
    assert evaluate(size, {name: 21}) == 42


@pytest.mark.parametrize("text", ["", "n ** 2", "f(n)", "n // 0", "1.5", "(" * 500, "n // m"])
def test_other_text_is_refused(text):
    with pytest.raises(qnnc.ModelError, match="is not a size"):
        parse_size(text)
