"""A comparison as one HTML page, which loads nothing and runs no script."""

from collections.abc import Iterable, Sequence
from html import escape
from math import ceil, floor

import numpy as np

from qnnc.quantization.comparison import Comparison, LayerError, QuantizerInput
from qnnc.quantization.report_page import PAGE

_WORST_LAYERS = 6
_BARS = 96
_SNR_LIMITS = -20.0, 80.0
"""Of the plot. An exact layer has an infinite ratio."""


def to_html(comparison: Comparison, quantized_name: str, float_name: str) -> str:
    ranked, floats = comparison.ranked, escape(", ".join(comparison.left_float))
    return PAGE.substitute(
        quantized=escape(quantized_name),
        original=escape(float_name),
        samples=comparison.samples,
        left_float=floats and f" Left float: {floats}.",
        figures=_figures(comparison),
        plot=_error_plot(comparison.layers, ranked[:_WORST_LAYERS]),
        worst="\n".join(_card(*each) for each in enumerate(ranked[:_WORST_LAYERS], 1)),
        rows="\n".join(_row(*each) for each in enumerate(ranked, 1)),
    )


def _figures(comparison: Comparison) -> str:
    figures = [
        (f"{error.relative:.2%}", f"relative error of {name}")
        for name, error in comparison.outputs.items()
    ]
    if accuracies := comparison.accuracies:
        titles = "top-1, float", "top-1, quantized"
        figures += zip((f"{each:.1%}" for each in accuracies), titles, strict=True)
    return "".join(f"<div><b>{value}</b>{escape(title)}</div>" for value, title in figures)


def _row(rank: int, layer: LayerError) -> str:
    return (
        f"<tr><td>{rank}<td class=name>{escape(layer.name)}<td class=op>{escape(layer.op_type)}"
        f"<td>{layer.added.snr:.1f}<td>{layer.added.relative:.2%}<td>{layer.clipped:.3%}"
        f"<td>{layer.accumulated.snr:.1f}"
    )


def _svg(width: int, height: int, label: str, parts: Iterable[str]) -> str:
    opening = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(label)}">'
    return f"{opening}{''.join(parts)}</svg>"


def _text(x: float, y: float, text: str, anchor: str = "middle", kind: str = "tick") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<path class="{kind}" d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"/>'


def _error_plot(layers: Sequence[LayerError], worst: Sequence[LayerError]) -> str:
    """The ratio falls upwards, so that a taller bar is a worse layer."""
    if not layers:
        return "<p>No tensor of the quantized model could be paired with the float model's.</p>"
    left, right, top, bottom = 56, 950, 22, 270
    added = np.clip([layer.added.snr for layer in layers], *_SNR_LIMITS)
    accumulated = np.clip([layer.accumulated.snr for layer in layers], *_SNR_LIMITS)
    least = 10 * floor(min(added.min(), accumulated.min()) / 10)
    most = 10 * ceil(max(added.max(), accumulated.max()) / 10 + 0.2)
    pitch = (right - left) / len(layers)
    width = min(0.75 * pitch, 40)

    def y(snr: float) -> float:
        return top + (bottom - top) * (snr - least) / (most - least)

    parts: list[str] = []
    for snr in range(least, most + 1, 10):
        parts += (
            _line(left, y(snr), right, y(snr), "grid"),
            _text(50, y(snr) + 4, f"{snr} dB", "end"),
        )
    ranks = {id(layer): rank for rank, layer in enumerate(worst, 1)}
    points: list[str] = []
    for index, layer in enumerate(layers):
        x, end, rank = left + pitch * (index + 0.5), y(added[index]), ranks.get(id(layer))
        parts.append(
            f'<rect class="{"worst" if rank else "bar"}" x="{x - width / 2:.1f}" y="{end:.1f}" '
            f'width="{width:.1f}" height="{bottom - end:.1f}"><title>{escape(layer.name)}: '
            f"{layer.added.snr:.1f} dB alone, {layer.accumulated.snr:.1f} dB so far</title></rect>"
        )
        if rank:
            parts.append(_text(x, end - 5, str(rank), kind="rank"))
        points.append(f"{x:.1f},{y(accumulated[index]):.1f}")
    parts.append(f'<polyline class="total" points="{" ".join(points)}"/>')
    parts += _text(left, 290, "first layer", "start"), _text(right, 290, "last layer", "end")
    return _svg(960, 296, "Error along the network", parts)


def _card(rank: int, layer: LayerError) -> str:
    histograms = "".join(_histogram(each) for each in layer.inputs if each.values.count)
    return (
        f"<section><h3>{rank}. {escape(layer.name)}</h3>"
        f"<p>{escape(layer.op_type)}, {layer.added.snr:.1f} dB alone</p>"
        f"{histograms or '<p>It quantizes no input of its own.</p>'}</section>"
    )


def _histogram(input: QuantizerInput) -> str:
    """Counts are on a logarithmic scale, because it is the rare values that set a range."""
    left, right, top, bottom = 8, 432, 6, 110
    values = input.values.distribution()
    kept = input.limits or (values.low, values.high)
    low, high = min(values.low, kept[0]), max(values.high, kept[1])
    high = high if high > low else low + 1
    edges = np.linspace(low, high, _BARS + 1)
    heights = np.log1p(values.rebinned(edges))
    heights *= (bottom - top) / heights.max()

    def x(value: float) -> float:
        return left + (right - left) * (value - low) / (high - low)

    parts = [
        f'<rect class="{"bar" if stop > kept[0] and start < kept[1] else "worst"}" '
        f'x="{x(start):.1f}" y="{bottom - height:.1f}" width="4" height="{height:.1f}"/>'
        for start, stop, height in zip(edges, edges[1:], heights, strict=False)
        if height >= 0.05
    ]
    parts.append(_line(left, bottom, right, bottom, "grid"))
    parts += (_line(x(end), top, x(end), bottom, "limit") for end in input.limits or ())
    parts += _text(left, 126, f"{low:.3g}", "start"), _text(right, 126, f"{high:.3g}", "end")
    if input.limits is None:
        note = "its range is chosen at run time"
    else:
        note = f"range {kept[0]:.3g} to {kept[1]:.3g}, {input.clipped:.3%} clipped"
    plot = _svg(440, 130, f"Histogram of {input.tensor}", parts)
    caption = f"<span class=name>{escape(input.tensor)}</span><br>{note}"
    return f"<figure>{plot}<figcaption>{caption}</figcaption></figure>"
