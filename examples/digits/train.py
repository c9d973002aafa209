"""Train and quantize the demo's CNN. It needs `pip install ".[train]"`, and takes a minute.

The data are the 1,797 handwritten digits that scikit-learn ships: the test set of "Optical
Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository,
1998, CC BY 4.0). A quarter is held out, and saved beside the model for the demo to score.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tempfile
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).resolve().parent
WHITE = 16
EPOCHS, BATCH = 40, 32


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 32, 3, padding=1)
        self.first = nn.Conv2d(32, 32, 3, padding=1)
        self.second = nn.Conv2d(32, 32, 3, padding=1)
        self.wide = nn.Conv2d(32, 64, 3, padding=1)
        self.classes = nn.Linear(256, 10)

    def forward(self, image: Tensor) -> Tensor:
        x = functional.relu(self.stem(image))
        x = functional.relu(x + self.second(functional.relu(self.first(x))))
        x = functional.relu(self.wide(functional.max_pool2d(x, 2)))
        return self.classes(functional.avg_pool2d(x, 2).flatten(1))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: Tensor) -> None:
        self.feeds = ({"image": image[None].numpy()} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def train(images: Tensor, labels: Tensor) -> Digits:
    torch.manual_seed(0)
    network = Digits()
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    return network.eval()


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    pixels = pixels.reshape(-1, 1, 8, 8).astype(np.uint8)
    seen, unseen, seen_labels, unseen_labels = train_test_split(
        pixels, labels, test_size=0.25, random_state=0, stratify=labels
    )
    images = torch.from_numpy(seen) / WHITE
    network = train(images, torch.from_numpy(seen_labels))

    with tempfile.TemporaryDirectory() as scratch:
        floats = Path(scratch, "digits.onnx")
        names = {"input_names": ["image"], "output_names": ["logits"]}
        torch.onnx.export(network, (images[:1],), floats, opset_version=17, dynamo=False, **names)
        quantization.quantize_static(
            floats,
            FOLDER / "digits.qdq.onnx",
            Calibration(images[:256]),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    np.savez_compressed(FOLDER / "held_out.npz", pixels=unseen, labels=unseen_labels.astype("u1"))


if __name__ == "__main__":
    main()
