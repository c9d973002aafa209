"""Making an object for Windows fit for LLVM's loader."""

import struct

_HEADER = struct.Struct("<HH16x")  # the machine, and the count of sections
_SECTION = struct.Struct("<20xII4xH6x")  # where its bytes and its relocations are, and their count
_RELOCATION = struct.Struct("<IIH")  # the offset, the symbol and the kind
_ADDEND = struct.Struct("<i")

_X86_64, _REL32, _TOO_MANY_TO_COUNT = 0x8664, 4, 0xFFFF
_MOST_TRAILING_BYTES = 5


def without_negative_addends(code: bytes) -> bytes:
    """The same object, with each REL32 that adds -n as a REL32_n that adds nothing.

    An instruction has such an addend where n bytes follow its address, as the predicate of a
    comparison with a constant does. The loader takes it for unsigned, and aborts.
    """
    machine, sections = _HEADER.unpack_from(code)
    if machine != _X86_64:
        return code
    mended = bytearray(code)
    for start, first, count in _SECTION.iter_unpack(
        code[_HEADER.size :][: sections * _SECTION.size]
    ):
        if count == _TOO_MANY_TO_COUNT:
            count = _RELOCATION.unpack_from(code, first)[0]
        for place in range(first, first + count * _RELOCATION.size, _RELOCATION.size):
            offset, symbol, kind = _RELOCATION.unpack_from(code, place)
            trailing = -_ADDEND.unpack_from(code, start + offset)[0] if kind == _REL32 else 0
            if 0 < trailing <= _MOST_TRAILING_BYTES:
                _RELOCATION.pack_into(mended, place, offset, symbol, _REL32 + trailing)
                _ADDEND.pack_into(mended, start + offset, 0)
    return bytes(mended)
