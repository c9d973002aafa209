"""What a user can choose about quantization."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real

from qnnc.errors import QnncError

METHODS = ("mse", "minmax", "percentile", "kl", "global")
TYPES = ("uint8", "int8")


@dataclass(frozen=True)
class Options:
    method: str = "mse"
    percentile: float = 99.999
    global_scale: float = 8.0
    """With the `global` method, every activation is taken to lie within this distance of 0."""
    activation_type: str = "uint8"
    weight_type: str = "int8"
    symmetric_activations: bool = False
    symmetric_weights: bool = True
    per_channel: bool = True
    power_of_two: bool = False
    smoothing: bool = True
    bias_correction: bool = True
    skip: Sequence[str] = ()
    """Node names, patterns such as `/head/*`, and op types."""

    def __post_init__(self) -> None:
        choices = {"method": METHODS, "activation_type": TYPES, "weight_type": TYPES}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise QnncError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if not (isinstance(self.percentile, Real) and 50 < self.percentile <= 100):
            raise QnncError(f"percentile must be above 50 and at most 100, not {self.percentile!r}")
        if not (isinstance(self.global_scale, Real) and 0 < self.global_scale < inf):
            raise QnncError(f"global_scale must be a positive number, not {self.global_scale!r}")
        skip = (self.skip,) if isinstance(self.skip, str) else self.skip
        if not isinstance(skip, Sequence | set) or not all(isinstance(each, str) for each in skip):
            raise QnncError(f"skip must list node names and op types, not {self.skip!r}")
        object.__setattr__(self, "skip", tuple(skip))
