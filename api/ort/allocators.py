"""Shared allocators. They are accepted and never used, since a model plans its own memory."""

from enum import IntEnum


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    def __init__(self, *description: object) -> None:
        """Keeps nothing."""


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        """Keeps nothing."""


def create_and_register_allocator(*description: object) -> None:
    """Does nothing."""


create_and_register_allocator_v2 = create_and_register_allocator
