"""The generator of valid quantized graphs."""

from fuzz.graphs import any_size, builder, long_sums, onnx_images, onnx_tokens, rarer_forms, signals
from fuzz.graphs.choices import Choices


def draw_case(draw):
    """A graph and its inputs. `draw` takes a Hypothesis strategy and returns a value."""
    choose = Choices(draw)
    kinds = {builder.BuilderGraph: 3, onnx_images.ImageGraph: 3, onnx_tokens.TokenGraph: 2}
    kinds |= {long_sums.LongSum: 1, any_size.AnySizeGraph: 3, signals.SignalGraph: 2}
    kinds |= {rarer_forms.RareImageGraph: 2, rarer_forms.OldGraph: 1}
    return choose.weighted(kinds)(choose).case()
