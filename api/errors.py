"""The errors that a user can cause. This module imports nothing, so any layer may import it."""


class QnncError(Exception):
    """The base of every error that a user can cause."""


class ModelError(QnncError):
    """A model is unreadable or invalid."""


class UnsupportedError(ModelError):
    """A model is valid, but uses something that qnnc does not compile."""


class InputError(QnncError):
    """The arrays given to a model do not match its inputs."""


class TargetError(QnncError):
    """A target is unknown, or its code cannot run on this machine."""
