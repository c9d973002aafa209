"""`qnnc quantize` and `qnnc verify`. They import the compiler only when they run."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import qnnc
from qnnc.errors import QnncError
from qnnc.quantization.options import METHODS, TYPES, Options
from qnnc.runtime.files import writing
from qnnc.tools.commands import add_graph_options, positive_integer
from qnnc.tools.tables import print_table, printable

_DATA = "an .npz stacked on axis 0, or a folder of .npz or .npy files"
_LISTED_LAYERS = 15


def quantize(options: argparse.Namespace) -> None:
    from qnnc.frontend.onnx import import_model
    from qnnc.frontend.text import to_text

    suffix = Path(options.output).suffix.lower()
    if suffix not in (".onnx", ".mlir"):
        raise QnncError(f"the output must be named *.onnx or *.mlir, not {options.output}")
    if options.data is None and options.method != "global":
        raise QnncError("give calibration samples with --data; only --method global needs none")
    # Opened first, so that a folder that does not exist is reported before the work.
    with writing(options.output) as file:
        model = qnnc.quantize(
            options.model,
            options.data,
            shapes=dict(options.shape),
            outputs=options.output_names,
            threads=options.threads,
            **{each.name: getattr(options, each.name) for each in fields(Options)},
        )
        is_text = suffix == ".mlir"
        size = file.write(
            to_text(import_model(model)).encode() if is_text else model.SerializeToString()
        )
    print(f"wrote {options.output}, {size:,} bytes")


def verify(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.target is not None:
        if options.report:
            parser.error("--report goes with --against")
        _verify_target(options)
    elif options.data is None:
        parser.error("--against needs --data")
    elif options.emulate:
        parser.error("--emulate goes with --target")
    else:
        _verify_against_float(options)


def _verify_against_float(options: argparse.Namespace) -> None:
    from qnnc.quantization.report import to_html

    comparison = qnnc.compare(
        options.model,
        options.against,
        options.data,
        shapes=dict(options.shape),
        outputs=options.output_names,
        threads=options.threads,
    )
    rows = [("layer", "op", "SNR alone", "clipped", "SNR so far")]
    for layer in comparison.ranked[: options.top]:
        alone, so_far = (f"{each.snr:.1f} dB" for each in (layer.added, layer.accumulated))
        rows.append((printable(layer.name), layer.op_type, alone, f"{layer.clipped:.3%}", so_far))
    if comparison.layers:
        print_table(rows)
    else:
        print("no tensor could be paired with the float model's, so there are no layers to rank")
    if (hidden := len(comparison.layers) - options.top) > 0:
        print(f"and {hidden} more, which add less; see --top and --report")
    print(f"\n{comparison.samples} sample(s)")
    for name, error in comparison.outputs.items():
        print(f"{printable(name)}: relative error {error.relative:.2%}, SNR {error.snr:.1f} dB")
    if accuracies := comparison.accuracies:
        print("top-1 accuracy: float {:.1%}, quantized {:.1%}".format(*accuracies))
    if options.report:
        page = to_html(comparison, Path(options.model).name, Path(options.against).name)
        with writing(options.report) as file:
            file.write(page.encode(errors="replace"))


def _verify_target(options: argparse.Namespace) -> None:
    from qnnc.tools.target_check import check_target

    check = check_target(
        options.model,
        options.target,
        options.data,
        shapes=dict(options.shape),
        outputs=options.output_names,
        threads=options.threads,
        emulate=options.emulate,
    )
    if check.differences:
        raise QnncError(
            f"{check.target} differs from the reference in {len(check.differences)} of "
            f"{check.layers} layers; the first is {check.differences[0]}"
        )
    print(
        f"{check.target} matches the reference in all {check.layers} layers, "
        f"on {check.samples} sample(s)"
    )


def add_accuracy_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    def command(name: str, summary: str, example: str, model: str) -> argparse.ArgumentParser:
        parser = add_parser(name, help=summary, description=summary, epilog=f"example: {example}")
        parser.add_argument("model", metavar="MODEL", help=model)
        add_graph_options(parser)
        parser.add_argument(
            "--threads", type=positive_integer, metavar="N", help="default: one for each CPU"
        )
        return parser

    _add_quantize_options(
        command(
            "quantize",
            "make a float model 8-bit",
            "qnnc quantize net.onnx --data calibration.npz -o net.qdq.onnx",
            "a float .onnx file",
        )
    )
    _add_verify_options(
        command(
            "verify",
            "find the layers that lose accuracy, or that a target gets wrong",
            "qnnc verify net.qdq.onnx --against net.onnx --data samples.npz --report net.html",
            "an .onnx file, or with --target an .mlir file",
        )
    )


def _add_quantize_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=quantize)
    add = parser.add_argument
    add("--data", metavar="DATA", help=_DATA)
    add("-o", "--output", required=True, metavar="OUT", help="*.onnx or *.mlir")
    add(
        "--skip",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="keep nodes in float, by name, by a pattern such as '/head/*', or by op type",
    )

    def setting(name: str, summary: str, **more: Any) -> None:
        default = getattr(Options, name.replace("-", "_"))
        add(f"--{name}", default=default, help=f"{summary} (default: {default})", **more)

    setting("method", "how the range of an activation is chosen", choices=METHODS)
    setting("percentile", "for that method", type=float, metavar="P")
    setting("global-scale", "the largest magnitude, for --method global", type=float, metavar="T")
    setting("activation-type", "of the stored values", choices=TYPES)
    setting("weight-type", "of the stored values", choices=TYPES)
    for flag, name, summary in (
        ("symmetric-activations", "symmetric_activations", "centre their ranges on 0"),
        ("asymmetric-weights", "symmetric_weights", "give the weights zero points"),
        ("per-tensor", "per_channel", "give each layer's weights one scale"),
        ("power-of-two", "power_of_two", "make every scale a power of two"),
        ("no-smoothing", "smoothing", "leave outliers in the activations"),
        ("no-bias-correction", "bias_correction", "leave the mean error uncorrected"),
    ):
        action = "store_false" if getattr(Options, name) else "store_true"
        add(f"--{flag}", dest=name, action=action, help=summary)


def _add_verify_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=partial(verify, parser))
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--against", metavar="FLOAT", help="rank layers by their error against this original")
    either("--target", help="compare each layer on this target with the reference")
    add = parser.add_argument
    add("--data", metavar="DATA", help=f"{_DATA}, with optional labels (for --target: random)")
    add("--report", metavar="OUT.html", help="write a page with plots")
    add(
        "--top",
        type=positive_integer,
        default=_LISTED_LAYERS,
        metavar="N",
        help=f"how many layers to list (default: {_LISTED_LAYERS})",
    )
    add("--emulate", action="store_true", help="run a target that this CPU cannot, slowly")
