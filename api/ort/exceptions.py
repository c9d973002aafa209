"""ONNX Runtime's exceptions, so that a handler for one catches qnnc's error of that kind."""

from qnnc.errors import InputError, ModelError, QnncError, TargetError, UnsupportedError

Fail = EngineError = RuntimeException = QnncError
InvalidArgument = InputError
InvalidGraph = InvalidProtobuf = NoModel = ModelError
NotImplemented = UnsupportedError
EPFail = TargetError


class NoSuchFile(QnncError):
    """A session's path leads nowhere."""


class _NeverRaised(QnncError):
    """For failures that cannot happen here."""


DeviceReset = ModelLoadCanceled = ModelLoaded = ModelRequiresCompilation = NotFound = _NeverRaised


class MissingInput(InputError, ValueError):
    """ONNX Runtime raises a plain ValueError for this."""
