"""How large a model may be. docs/files.md lists the limits."""

from collections.abc import Sequence
from math import prod

from qnnc.errors import UnsupportedError

MAX_NODES = 1_000_000
"""Once a model's own functions are inlined."""
MAX_OPS_FOR_A_NODE = 5000
"""Besides a few for each of its inputs and outputs."""
MAX_ARENA_BYTES = 2**36
MAX_WINDOW_CELLS = 2**24
MAX_TRANSPOSED_STRIDES = 64 * 64
"""Their product: a transposed convolution becomes so many plain ones."""
MAX_LANES = 2**16
MAX_INTEGER_BITS = 2**12

_FREE_BYTES = 2**30
_BYTES_PER_STORED_BYTE = 32


class Allowance:
    """The bytes of constants that compiling may still make.

    A few bytes of a file can ask for gigabytes, so what is made must be in proportion to what is
    stored. Real models only cast, transpose and unpack their weights.
    """

    def __init__(self, stored_bytes: int = 0) -> None:
        self._limit, self._spent = _FREE_BYTES, 0
        self.grant(stored_bytes)

    def grant(self, stored_bytes: int) -> None:
        self._limit += _BYTES_PER_STORED_BYTE * stored_bytes

    def check(self, shape: Sequence[int], itemsize: int) -> None:
        if self._spent + (size := prod(shape) * itemsize) > self._limit:
            raise UnsupportedError(
                f"a constant of shape {tuple(shape)} would take {size:,} bytes, which passes the "
                f"limit of {self._limit / 2**30:.1f} GiB on all the constants made in compiling"
            )

    def spend(self, shape: Sequence[int], itemsize: int) -> None:
        self.check(shape, itemsize)
        self._spent += prod(shape) * itemsize
