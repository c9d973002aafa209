"""The float networks that the benchmark quantizes."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional


class ResidualBlock(nn.Module):
    """A basic or bottleneck block, with timm's parameter names."""

    def __init__(self, channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = 4 * width if bottleneck else width
        if bottleneck:
            layers = [(channels, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            layers = [(channels, width, 3, stride), (width, width, 3, 1)]
        self.depth = len(layers)
        for number, (inputs, outputs, kernel, step) in enumerate(layers, 1):
            conv = nn.Conv2d(inputs, outputs, kernel, step, kernel // 2, bias=False)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", nn.BatchNorm2d(outputs))
        self.downsample = nn.Sequential()
        if stride != 1 or channels != self.out_channels:
            self.downsample.append(nn.Conv2d(channels, self.out_channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(self.out_channels))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = self.get_submodule(f"bn{number}")(self.get_submodule(f"conv{number}")(y))
            y = functional.relu(y + self.downsample(x) if number == self.depth else y)
        return y


class ResNet(nn.Module):
    def __init__(self, depths: list[int], bottleneck: bool) -> None:
        super().__init__()
        channels = 64
        self.conv1 = nn.Conv2d(3, channels, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        for stage, depth in enumerate(depths):
            blocks = nn.Sequential()
            for index in range(depth):
                stride = 2 if stage and not index else 1
                block = ResidualBlock(channels, 64 << stage, stride, bottleneck)
                blocks.append(block)
                channels = block.out_channels
            self.add_module(f"layer{stage + 1}", blocks)
        self.fc = nn.Linear(channels, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        for stage in range(1, 5):
            x = self.get_submodule(f"layer{stage}")(x)
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def pretrained_resnet(name: str) -> nn.Module:
    """With timm's ImageNet weights."""
    network = ResNet([3, 4, 6, 3], True) if name == "resnet50" else ResNet([2, 2, 2, 2], False)
    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    network.load_state_dict(load_file(weights))
    return network.eval()
