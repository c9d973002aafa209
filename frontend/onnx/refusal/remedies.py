"""What a user can do about an obstacle."""

import re

_FOR_OPS = {
    "Unique": "sort with TopK, and keep the changes with Compress",
    "SequenceMap": "use plain tensors, as with Split and Concat",
    r"com\.microsoft\.nchwc\..*": "its layout suits one CPU, so save at ORT_ENABLE_EXTENDED",
    r"com\.microsoft\..*": "export without ONNX Runtime's fusions",
    ".*": "write it with supported ops",
}
_FOR_REASONS = {
    "must be a constant": "compute it from constants and the inputs' shapes alone",
    "training": "export the model for inference",
    r"tensors are not|float32|float64": "export it in float32, or with integers",
    "sequences, maps": "pass plain tensors",
    r"outputs? (is|are) supported": "leave the others unused",
    r"\blimit\b": "split it into smaller parts",
    r"attribute": "export it without that",
    "": "write it another way",
}


def remedy_for_op(op_type: str) -> str:
    return next(remedy for ops, remedy in _FOR_OPS.items() if re.fullmatch(ops, op_type))


def with_remedy(reason: str) -> str:
    if "; " in reason:  # it has its own
        return reason
    remedy = next(remedy for words, remedy in _FOR_REASONS.items() if re.search(words, reason))
    return f"{reason}; {remedy}"
