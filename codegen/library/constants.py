"""Bytes and text as LLVM constants. Every byte is escaped, so none can be read as IR."""


def bytes_constant(symbol: str, data: bytes | memoryview, linkage: str, alignment: int = 1) -> str:
    escaped = "\\" + data.hex("\\") if len(data) else ""
    return f'{symbol} = {linkage} constant [{len(data)} x i8] c"{escaped}", align {alignment}'


def string_constant(symbol: str, text: str) -> str:
    return bytes_constant(symbol, text.encode(errors="backslashreplace") + b"\0", "private")
