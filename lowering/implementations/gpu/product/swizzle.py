"""Where a tile's words lie in shared memory, so that no two threads ask one bank for two words.

The 32 banks make a line of eight 16-byte chunks. A product's threads walk a tile along its rows,
down a column of chunks, and in patches of 4 rows by 2 chunks. Each of those touches eight different
chunks of a line if a chunk's place within line `8d + 4c + 2b + a` is XORed with

    a * 0b011  ^  b * 0b110  ^  c * 0b010  ^  d * 0b100

whatever the tile's width. That is linear over XOR, so a thread swizzles its first word once, and
finds the others from constants.
"""

from dataclasses import dataclass

from qnnc.codegen.gpu.hardware import CHUNK_WORDS
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels.threads import ThreadCode

_LINE_WORDS = 32


def swizzle(code: ThreadCode, word: Index) -> Index:
    line = word // _LINE_WORDS
    low, high = line % 4, line // 4 % 4
    return code.xor(word, code.xor(low, code.xor(low, high) * 2) * CHUNK_WORDS)


@dataclass(frozen=True)
class Cursor:
    """A thread's first word in a tile."""

    code: ThreadCode
    swizzled: Index

    @staticmethod
    def at(code: ThreadCode, word: Index) -> "Cursor":
        return Cursor(code, swizzle(code, word))

    def plus(self, words: int, tile: Index = 0) -> Index:
        """The word so much further on, in the tile that starts at `tile`.

        `words` must have no bit in common with the first word's index.
        """
        place = swizzle(self.code, words)
        assert isinstance(place, int)
        within_line = place % _LINE_WORDS
        return self.code.xor(self.swizzled, within_line) + tile + (place - within_line)
