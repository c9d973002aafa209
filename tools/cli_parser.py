"""The `qnnc` command line. A command's code is imported only when it runs, so help is quick."""

import argparse
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import qnnc
from qnnc.garbage import without_garbage_collection
from qnnc.quantization.options import METHODS, TYPES, Options
from qnnc.tools.shared_options import add_graph_options, named_pair, positive_integer

_SOURCE = "an .onnx, .tflite or .mlir file"
_ANY_MODEL = "an .onnx, .tflite, .mlir or .qnnc file, or a library"
_DATA = "an .npz or .npy stacked on axis 0, or a folder of such files"
_LISTED_LAYERS = 15

_SHARED: dict[str, dict[str, Any]] = {
    "--target": {"help": "see `qnnc targets` (default: host)"},
    "--strict": {"action": "store_true", "help": "fail where a quantized layer stays float"},
    "--quantize-activations": {
        "action": "store_true",
        "help": "multiply weights in blocks with 8-bit activations",
    },
    "--threads": {"type": positive_integer, "metavar": "N", "help": "default: one for each CPU"},
    "--emulate": {"action": "store_true", "help": "run a target that this CPU cannot, slowly"},
    "--no-compile-at-run": {
        "action": "store_true",
        "help": "fail, rather than compile again for each new value of a size",
    },
    "--tuning": {"metavar": "LOG", "help": "apply what `qnnc tune` measured"},
    "--inputs": {"metavar": "IN", "help": "an .npz keyed by name, or an .npy (default: random)"},
}


class _Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._add_parser = parser.add_subparsers(title="commands", metavar="COMMAND").add_parser

    def add(
        self, name: str, action: str, summary: str, examples: Sequence[str], model: str = ""
    ) -> argparse.ArgumentParser:
        """`action` is `module.function`, in this package."""
        parser = self._add_parser(name, help=summary, **_help(summary, examples))
        parser.set_defaults(action=partial(_perform, action), parser=parser)
        parser.set_defaults(threads=None, emulate=False, tuning=None)
        if model:
            parser.add_argument("model", metavar="MODEL", help=model)
        return parser


def _help(summary: str, examples: Sequence[str]) -> dict[str, Any]:
    return {
        "description": f"{summary[0].upper()}{summary[1:]}.",
        "epilog": "\n  ".join(["examples:", *(f"qnnc {each}" for each in examples)]),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def _add_shared(parser: argparse.ArgumentParser, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag])
    add_graph_options(parser)


def _add_run(commands: _Commands) -> None:
    examples = [
        "run net.onnx --inputs in.npz --outputs out.npz",
        "run net.qnnc --inputs image.npy --outputs logits.npy --threads 2",
        "run net.onnx --inputs in.npz --outputs out.npz --target arm-dotprod --emulate",
    ]
    parser = commands.add("run", "run_compile_bench.run", "run a model", examples, _ANY_MODEL)
    arrays = "an .npz keyed by {0} name, or an .npy for a single {0}"
    parser.add_argument("--inputs", required=True, metavar="IN", help=arrays.format("input"))
    parser.add_argument("--outputs", required=True, metavar="OUT", help=arrays.format("output"))
    shared = "--target", "--emulate", "--threads", "--tuning", "--strict", "--no-compile-at-run"
    _add_shared(parser, *shared, "--quantize-activations")


def _add_compile(commands: _Commands) -> None:
    examples = [
        "compile net.onnx -o net.qnnc",
        "compile net.onnx -o libnet.so --prefix net --target x86-avx2",
        "compile net.onnx -o net.so --target x86-avx512vnni,x86-avx2,generic",
        "compile net.onnx -o net.o --target arm-dotprod-linux --shape image=1x3x224x224",
    ]
    summary = "save a compiled model, for qnnc or for C"
    parser = commands.add("compile", "run_compile_bench.compile", summary, examples, _SOURCE)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="*.qnnc, or for C *.so, *.dylib, *.dll, *.o or *.obj",
    )
    add("--prefix", metavar="NAME", help="starts the C names (default: from OUT)")
    kept = "for C streams: this input takes that output of the run before; may be repeated"
    add("--state", action="append", type=named_pair, default=[], metavar="INPUT=OUTPUT", help=kept)
    _add_shared(parser, "--target", "--tuning", "--strict", "--quantize-activations")


def _add_generate(commands: _Commands) -> None:
    examples = [
        'generate smollm.q4 "What is the capital of France?"',
        'generate gpt2/model_int8.onnx "Once upon a time" --temperature 0.8 --seed 7',
    ]
    parser = commands.add("generate", "generate.generate", "run a language model", examples)
    add = parser.add_argument
    folder = "as onnxruntime-genai or Optimum writes it, or an .onnx or .qnnc file in it"
    add("folder", metavar="FOLDER", help=folder)
    add("prompt", metavar="PROMPT", help="what a user says, or the text to continue")
    count: dict[str, Any] = {"type": positive_integer, "metavar": "N"}
    add("--max-tokens", default=256, help="default: 256", **count)
    add("--temperature", type=float, default=0, metavar="T", help="default: 0, which is greedy")
    add("--top-k", help="draw from so many of the likeliest tokens", **count)
    add("--top-p", type=float, default=1, metavar="P", help="draw from this share of probability")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--no-chat", action="store_true", help="do not use the folder's chat template")
    for flag in ("--target", "--threads", "--quantize-activations"):
        add(flag, **_SHARED[flag])


def _add_bench(commands: _Commands) -> None:
    examples = [
        "bench net.onnx --threads 2",
        "bench net.qnnc --inputs in.npz --runs 200",
        "bench net.onnx --profile --shape image=1x3x224x224",
    ]
    parser = commands.add("bench", "run_compile_bench.bench", "time a model", examples, _ANY_MODEL)
    add = parser.add_argument
    add("--runs", type=positive_integer, default=50, metavar="N", help="default: 50")
    add("--profile", action="store_true", help="time each layer; not for a .qnnc file")
    _add_shared(parser, "--inputs", "--target", "--threads", "--tuning", "--strict")


def _add_tune(commands: _Commands) -> None:
    examples = [
        "tune net.onnx -o net.jsonl --budget 60 --threads 2",
        "compile net.onnx -o net.qnnc --tuning net.jsonl",
    ]
    summary = "measure competing kernels, for --tuning"
    parser = commands.add("tune", "profile_tune.run_tuner", summary, examples, _SOURCE)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="LOG", help="is added to, if it exists")
    add("--budget", type=positive_integer, default=120, metavar="SECONDS", help="default: 120")
    _add_shared(parser, "--inputs", "--target", "--threads", "--strict")


def _add_inspect(commands: _Commands) -> None:
    examples = ["inspect net.onnx", "inspect net.onnx --target arm-i8mm", "inspect net.qnnc"]
    summary = "list what each layer becomes, or what a .qnnc file holds"
    parser = commands.add("inspect", "inspect_targets.inspect", summary, examples, _ANY_MODEL)
    _add_shared(parser, "--target", "--tuning", "--strict")


def _add_quantize(commands: _Commands) -> None:
    examples = [
        "quantize float.onnx --data calibration.npz -o net.onnx",
        "quantize float.onnx --data calibration.npz -o net.onnx --method minmax --skip '/head/*'",
    ]
    summary = "make a float model 8-bit"
    parser = commands.add(
        "quantize", "quantize_verify.quantize", summary, examples, "a float .onnx file"
    )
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
    _add_shared(parser, "--threads")


def _add_verify(commands: _Commands) -> None:
    examples = [
        "verify net.onnx --against float.onnx --data calibration.npz --report net.html",
        "verify net.onnx --target host",
    ]
    summary = "find the layers that lose accuracy, or that a target gets wrong"
    model = "an .onnx file, or with --target a .tflite or .mlir file"
    parser = commands.add("verify", "quantize_verify.verify", summary, examples, model)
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
    _add_shared(parser, "--emulate", "--threads")


def _add_targets(commands: _Commands) -> None:
    commands.add(
        "targets", "inspect_targets.targets", "list the targets, and which run here", ["targets"]
    )


def create_parser() -> argparse.ArgumentParser:
    examples = [
        "quantize float.onnx --data calibration.npz -o net.onnx",
        "run net.onnx --inputs in.npz --outputs out.npz",
        "compile net.onnx -o net.qnnc",
        "compile --help",
    ]
    parser = argparse.ArgumentParser("qnnc", **_help("compile and run quantized models", examples))
    parser.add_argument("--version", action="version", version=f"qnnc {qnnc.__version__}")
    commands = _Commands(parser)
    _add_run(commands)
    _add_compile(commands)
    _add_generate(commands)
    _add_bench(commands)
    _add_tune(commands)
    _add_inspect(commands)
    _add_quantize(commands)
    _add_verify(commands)
    _add_targets(commands)
    return parser


def _perform(action: str, options: argparse.Namespace) -> None:
    module, function = action.split(".")
    with without_garbage_collection():
        imported = import_module(f"qnnc.tools.{module}")
    getattr(imported, function)(options)
