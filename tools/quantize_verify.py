"""`qnnc quantize` and `qnnc verify`."""

import argparse
from dataclasses import fields
from pathlib import Path

import qnnc
from qnnc.driver.destinations import check_destination
from qnnc.errors import QnncError
from qnnc.frontend.onnx import import_model
from qnnc.frontend.text import to_text
from qnnc.quantization.options import Options
from qnnc.quantization.report import to_html
from qnnc.quantization.samples import data_files
from qnnc.quantization.subgraphs import listed
from qnnc.runtime.files import writing
from qnnc.tools.tables import print_table, printable
from qnnc.tools.target_check import check_target


def quantize(options: argparse.Namespace) -> None:
    suffix = Path(options.output).suffix.lower()
    if suffix not in (".onnx", ".mlir"):
        raise QnncError(f"the output must be named *.onnx or *.mlir, not {options.output}")
    if options.data is None and options.method != "global":
        raise QnncError("give calibration samples with --data; only --method global needs none")
    data = data_files(Path(options.data)) if options.data else []
    check_destination(options.output, models=[options.model], inputs=data)
    # Opened first, so that a folder that cannot be written is reported before the work.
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


def verify(options: argparse.Namespace) -> None:
    parser: argparse.ArgumentParser = options.parser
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
    if options.report:
        models, data = [options.model, options.against], data_files(Path(options.data))
        check_destination(options.report, models=models, inputs=data)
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
    if comparison.left_float:
        print(printable(f"left float: {listed(comparison.left_float)}"))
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
