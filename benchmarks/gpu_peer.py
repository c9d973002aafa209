"""PyTorch's side of the race on a GPU: the seeded networks, and their times in fp16."""

import io
import time
from collections.abc import Callable

import numpy as np
import onnx
import torch
from networks import VisionTransformer, resnet, seeded

_WARM_UPS = 3


class Peer:
    def __init__(self, on_cpu: bool, repeats: int) -> None:
        if not on_cpu and not torch.cuda.is_available():
            raise SystemExit("this benchmark needs a build of PyTorch that can use the GPU")
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        self._device, self._repeats = "cpu" if on_cpu else "cuda", repeats
        self.name = "the interpreter" if on_cpu else torch.cuda.get_device_name()

    def network(
        self, name: str, images: np.ndarray
    ) -> tuple[onnx.ModelProto, Callable[[np.ndarray], float]]:
        """In floats for any batch, and a function that times it on a batch."""
        torch.manual_seed(0)
        tensor, file = torch.from_numpy(images), io.BytesIO()
        network = seeded(VisionTransformer() if name == "vit-base" else resnet(name), tensor)
        names = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
        torch.onnx.export(network, (tensor[:1],), file, opset_version=17, dynamo=False, **names)
        form = {"device": self._device, "dtype": torch.half, "memory_format": torch.channels_last}
        network = network.to(**form)

        def seconds(batch: np.ndarray) -> float:
            given = torch.from_numpy(batch).to(**form)
            return self._seconds(lambda: network(given))

        return onnx.load_from_string(file.getvalue()), seconds

    def product_seconds(self, x: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """In int8, and in fp16."""
        lhs, rhs = (torch.from_numpy(each).to(self._device) for each in (x, weights.T))
        halves = lhs.half(), rhs.half()
        return self._seconds(lambda: torch._int_mm(lhs, rhs)), self._seconds(
            lambda: torch.mm(*halves)
        )

    def _seconds(self, run: Callable[[], object]) -> float:
        """On a GPU it is one CUDA graph, as qnnc's run is."""
        wait = torch.cpu.synchronize
        if self._device == "cuda":
            for _ in range(_WARM_UPS):
                run()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                run()
            run, wait = graph.replay, torch.cuda.synchronize
        run()
        wait()
        started = time.perf_counter()
        for _ in range(self._repeats):
            run()
        wait()
        return (time.perf_counter() - started) / self._repeats
