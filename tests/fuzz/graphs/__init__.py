"""The generator of valid quantized graphs."""

from fuzz.graphs.any_size import AnySizeGraph
from fuzz.graphs.builder import BuilderGraph
from fuzz.graphs.choices import Choices
from fuzz.graphs.long_sums import LongSum
from fuzz.graphs.onnx_images import ImageGraph
from fuzz.graphs.onnx_tokens import TokenGraph
from fuzz.graphs.rarer_forms import OldGraph, RareImageGraph
from fuzz.graphs.signals import SignalGraph
from fuzz.graphs.steered import SteeredGraph

_KINDS = {BuilderGraph: 3, ImageGraph: 3, TokenGraph: 2, LongSum: 1, AnySizeGraph: 3}
_KINDS |= {SignalGraph: 2, RareImageGraph: 2, OldGraph: 1, SteeredGraph: 2}


def draw_case(draw, only=None):
    """A graph and its inputs. `draw` takes a Hypothesis strategy and returns a value."""
    kinds = {kind: weight for kind, weight in _KINDS.items() if only in (None, kind.__name__)}
    assert kinds, f"{only} is none of {[kind.__name__ for kind in _KINDS]}"
    choose = Choices(draw)
    return choose.weighted(kinds)(choose).case()
