"""Making ops quickly. An op's constructor checks and builds far more than most rewrites do."""

from collections.abc import Callable, Hashable
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from qnnc.dialects.shortcuts import VALUES, create

_MOST_PATTERNS = 8192
_PLAIN = frozenset({int, str, tuple})

_Pattern = tuple[type[Operation], tuple[Attribute, ...], dict[str, Attribute], object]
_patterns: dict[Hashable, _Pattern] = {}


def make(constructor: Callable[..., Operation], *arguments: Any) -> Any:
    """`constructor(*arguments)`, which runs only once for operands of the same types.

    The op must have no region, and its operands must be the values among the arguments, in order.
    """
    operands: list[SSAValue] = []
    key: Any = [constructor]
    for each in arguments:
        if type(each) in VALUES:
            operands.append(each)
            # Attributes are slow to hash, and equal ones are nearly always the same object.
            key.append(id(each.type))
        else:
            key.append(each if type(each) in _PLAIN else id(each))
    if (pattern := _patterns.get(key := tuple(key))) is not None:
        kind, types, properties, _ = pattern
        return create(kind, operands, types, properties)

    op = constructor(*arguments)
    assert [*op.operands] == operands and not op.regions and not op.attributes
    if len(_patterns) >= _MOST_PATTERNS:
        _patterns.clear()
    # The pattern keeps those arguments alive, so that no other takes their ids.
    alive = [each.type if isinstance(each, SSAValue) else each for each in arguments]
    _patterns[key] = type(op), tuple(op.result_types), dict(op.properties), alive
    return op
