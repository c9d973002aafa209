"""Check that whole models give the same bits on every x86 and Arm target, emulated if need be."""

import argparse
import hashlib
import sys
from pathlib import Path

from compare import FOLDER, ensure_models, feeds_for

import qnnc
from qnnc.codegen.targets import TARGETS

MODELS = ["resnet18.qdq", "mobilenetv2.qdq", "minilm.dyn"]
CPUS = [name for name in TARGETS if name.startswith(("x86", "arm"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--targets", nargs="+", choices=CPUS, default=CPUS)
    options = parser.parse_args()

    for path in ensure_models(options.folder, options.models):
        feed, digests = feeds_for(path)[-1], set()
        for name in options.targets:
            is_foreign = TARGETS[name].why_not_here() is not None
            output = qnnc.compile(path, name, emulate=is_foreign).run(feed)[0]
            digests.add(digest := hashlib.sha256(output.tobytes()).hexdigest()[:16])
            print(path.stem, name, digest, "emulated" * is_foreign, flush=True)
        if len(digests) > 1:
            sys.exit(f"{path.stem} differs between targets")


if __name__ == "__main__":
    main()
