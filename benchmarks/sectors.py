"""The share of global memory's traffic that CUDA kernels use, as the interpreter counts it."""

import argparse
from pathlib import Path

from compare import FOLDER, ensure_models, feeds_for, print_header, print_row

import qnnc

WANTED_SHARE = 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["resnet50.qdq", "mobilenetv2.qdq", "vit-base.qdq"]
    )
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()

    print_header("Used", "Kernels", f"Under {WANTED_SHARE:.0%}", "Those that waste most")
    for path in ensure_models(options.folder, options.models):
        feed = feeds_for(path)[0]
        shapes = {name: array.shape for name, array in feed.items()}
        model = qnnc.compile(path, "cuda-sm80", shapes=shapes, emulate=True)
        model.open().traffic = kernels = {}
        model.run(feed)
        shares = {name: each.used / each.moved for name, each in kernels.items()}
        used, moved = (
            sum(getattr(n, kind) for n in kernels.values()) for kind in ("used", "moved")
        )
        worst = sorted(kernels, key=lambda name: kernels[name].used - kernels[name].moved)[:3]
        wasteful = sum(share < WANTED_SHARE for share in shares.values())
        listed = ", ".join(f"`{name}` {shares[name]:.0%}" for name in worst)
        print_row(path, f"{used / moved:.0%}", str(len(kernels)), str(wasteful), listed)


if __name__ == "__main__":
    main()
