"""`qnnc generate`."""

import argparse
import re

import qnnc
from qnnc.generation.sampling import Sampler
from qnnc.tools.tables import printable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""All but tabs and ends of lines."""


def generate(options: argparse.Namespace) -> None:
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    Sampler(**sampling)  # a mistake should cost no compile
    decoder = qnnc.Decoder(
        options.folder,
        threads=options.threads,
        target=options.target,
        quantize_activations=options.quantize_activations,
    )
    chat = not options.no_chat
    for text in decoder.generate(options.prompt, options.max_tokens, chat=chat, **sampling):
        print(_CONTROLS.sub(lambda found: printable(found[0]), text), end="", flush=True)
    print()
