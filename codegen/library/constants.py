"""Bytes, text and arrays as LLVM constants. Every byte is escaped, so none can be read as IR."""


def bytes_constant(symbol: str, data: bytes | memoryview, linkage: str, alignment: int = 1) -> str:
    escaped = "\\" + data.hex("\\") if len(data) else ""
    return f'{symbol} = {linkage} constant [{len(data)} x i8] c"{escaped}", align {alignment}'


def array_constant(symbol: str, type: str, values: list[str] | list[int]) -> str:
    elements = ", ".join(f"{type} {value}" for value in values)
    return f"{symbol} = private constant [{len(values)} x {type}] [{elements}]"


def string_constant(symbol: str, text: str) -> str:
    return bytes_constant(symbol, encoded(text) + b"\0", "private")


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
