"""Check that whole models give the same bits on every x86 and Arm target, emulated if need be."""

import argparse
import hashlib
import sys
from pathlib import Path

import numpy as np
from compare import FOLDER, ensure_models

import qnnc
from qnnc.codegen.targets import TARGETS

MODELS = ["resnet18.qdq", "mobilenetv2.qdq", "minilm.dyn"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()

    for path in ensure_models(options.folder, options.models):
        feed = dict(np.load(path.with_name(f"{path.name.partition('.')[0]}.inputs.npz")))
        digests = set()
        for name, target in TARGETS.items():
            if name.startswith(("x86", "arm")):
                is_foreign = target.why_not_here() is not None
                output = qnnc.compile(path, name, emulate=is_foreign).run(feed)[0]
                digests.add(digest := hashlib.sha256(output.tobytes()).hexdigest()[:16])
                print(path.stem, name, digest, "emulated" * is_foreign, flush=True)
        if len(digests) > 1:
            sys.exit(f"{path.stem} differs between targets")


if __name__ == "__main__":
    main()
